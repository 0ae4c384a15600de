# From the repository's root: docker build -f deploy/Dockerfile -t tickbook .
FROM python:3.11-slim-bookworm AS base

FROM base AS build
WORKDIR /source
COPY requirements.lock pyproject.toml ./
# The lock also has the tools for development. As a constraint, it only gives versions and hashes.
RUN sed -n '/^uv==/,/[^\\]$/p' requirements.lock >uv.txt \
    && pip install --no-cache-dir --require-hashes -r uv.txt \
    && python -m venv /opt/tickbook \
    && uv pip install --no-cache --python /opt/tickbook --compile-bytecode \
        --require-hashes -r pyproject.toml -c requirements.lock
COPY . .
RUN uv pip install --no-cache --python /opt/tickbook --compile-bytecode --no-deps .

FROM base
RUN apt-get update \
    && apt-get install -y --no-install-recommends sqlite3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tickbook \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/tickbook tickbook
COPY --from=build /opt/tickbook /opt/tickbook
ENV PATH=/opt/tickbook/bin:$PATH TICKBOOK_BIND=0.0.0.0:8000
USER 10001:10001
WORKDIR /var/lib/tickbook
EXPOSE 8000
# tini passes signals on, and reaps the processes that commands leave behind.
ENTRYPOINT ["tini", "--"]
CMD ["tickbook", "up"]
