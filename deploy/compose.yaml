# Tickbook and PostgreSQL on one machine. Settings go in .env beside this file; see docs/how-to/deploy-with-docker.md.
name: tickbook

x-tickbook: &tickbook
  image: tickbook
  pull_policy: never
  env_file: .env
  environment:
    DATABASE_URL: postgres://tickbook:${POSTGRES_PASSWORD:?put it in .env}@postgres:5432/tickbook
    SECRET_KEY: ${SECRET_KEY:?put it in .env}
    TICKBOOK_ENCRYPTION_KEYS: ${TICKBOOK_ENCRYPTION_KEYS:?put it in .env}
    TICKBOOK_ALIVE_FILE: /tmp/alive
  depends_on:
    migrate:
      condition: service_completed_successfully
  restart: unless-stopped
  stop_grace_period: 40s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-loop-health: &loop-health
  test: ["CMD-SHELL", 'test -n "$$(find /tmp/alive -mmin -2)"']
  interval: 10s
  start_period: 30s

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: tickbook
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    shm_size: 256mb  # Docker's 64 MB can run out in a parallel query or vacuum.
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets the database up listens only on a socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=tickbook"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  migrate:
    <<: *tickbook
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    pull_policy: build
    command: [tickbook, migrate, --no-input]
    depends_on:
      postgres:
        condition: service_healthy
    restart: "no"

  web:
    <<: *tickbook
    command: [gunicorn, scheduler_project.wsgi, "--bind=0.0.0.0:8000", --workers=2, --threads=8,
              --keep-alive=620, --no-control-socket, --logger-class=scheduler_project.web_log.Logger]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 30s

  scheduler:
    <<: *tickbook
    command: [tickbook, run_scheduler]
    healthcheck: *loop-health

  # Replace these with ./compose-replace-workers, which interrupts no run.
  worker:
    <<: *tickbook
    entrypoint: [tini, -g, --]
    # "*" is every queue that is not dedicated. Name any dedicated ones after it: "--queues=*,reports"
    command: [tickbook-worker, "--queues=*"]
    stop_grace_period: 8760h  # A stopping worker waits for each run that would not be tried again.
    # If you set mem_limit, set TICKBOOK_COMMAND_MAX_MEMORY_MB well below it.
    volumes: ["home:/var/lib/tickbook"]  # Where commands may write, besides /tmp.
    healthcheck: *loop-health
    deploy:
      replicas: 2

volumes:
  postgres:
  home:
