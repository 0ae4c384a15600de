"""A client for the REST API, with a token from the `create_token` command."""

import io
import json

from django.core.management import call_command
from django.test import Client

from tests.support.stepping import TARGET

NO_BODY = object()


def create_token(*args):
    out = io.StringIO()
    call_command("create_token", *args, stdout=out)
    return out.getvalue().strip()


class Api:
    """Each call asserts the status, and returns the JSON. `last` is the whole response."""

    def __init__(self, token=None):
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def call(self, method, path, body=NO_BODY, status=200, content_type="application/json", **headers):
        raw = b"" if body is NO_BODY else body if isinstance(body, bytes) else json.dumps(body)
        url = path if path.startswith(("/", "http")) else f"/api/v1/{path}"
        self.last = self.client.generic(method, url, raw, content_type, headers=headers)
        assert self.last.status_code == status, self.last.content[:2000]
        return None if status == 204 else self.last.json()

    def get(self, path, status=200):
        return self.call("GET", path, status=status)

    def post(self, path, body=NO_BODY, status=200, **headers):
        return self.call("POST", path, body, status, **headers)

    def put(self, path, body, status=200):
        return self.call("PUT", path, body, status)

    def patch(self, path, body, status=200):
        return self.call("PATCH", path, body, status)

    def delete(self, path, status=204):
        return self.call("DELETE", path, status=status)

    def job(self, **fields):
        return self.post("jobs/", definition(**fields), 201)

    def ids(self, path):
        return [item["id"] for item in self.get(path)["results"]]

    def actions(self, job):
        """Return the actions in the job's audit trail, oldest first."""
        return [event["action"] for event in self.get(f"jobs/{job['id']}/events/")["results"]][::-1]


def definition(**fields):
    """Return a job's definition. By default it fires at the start of each minute."""
    scheduled = fields.keys() & {"every_seconds", "run_at", "depends_on"}
    return {"name": "job", "target": TARGET, **({} if scheduled else {"cron": "* * * * *"}), **fields}
