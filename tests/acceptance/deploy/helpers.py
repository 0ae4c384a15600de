"""What an operator does: follow the manual, and call the API."""

import json
import re
import subprocess
import urllib.request
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[3]
DEPLOY = ROOT / "deploy"


def pod(name):
    """Return the pod's `spec` from that Kubernetes manifest."""
    manifest = next(yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text()))
    return manifest["spec"]["template"]["spec"]


def compose_service(name):
    return yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"][name]


def follow(site, heading, *, fails=False):
    """Run the first example under that heading of the manual in a shell, and return its output."""
    pages = ("back-up-and-restore.md", "move-from-sqlite-to-postgresql.md")
    section = "".join((ROOT / "docs/how-to" / page).read_text() for page in pages).split(f"# {heading}\n")[1]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    done = subprocess.run(["sh", "-c", script], cwd=site.folder, env=site.env, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stderr
    return done.stdout + done.stderr


class Api:
    def __init__(self, url, token):
        self.url, self.token = url, token

    def __call__(self, path, method="GET", **body):
        request = urllib.request.Request(
            f"{self.url}/api/v1/{path}",
            json.dumps(body).encode() if body else None,
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
            method=method,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def runs(self, job):
        return self(f"jobs/{job['id']}/runs/?page_size=1000")["results"]


def start_all(site):
    """Start a web server, a scheduler and a worker, and wait until they run."""
    processes = [site.gunicorn(), site.start("run_scheduler"), site.start("run_worker")]
    for process in processes[1:]:
        process.wait_for_log("is running")
    return processes


def deliveries(receiver, path):
    """Return the fire time and the key of each request."""
    sent = [request.headers for request in list(receiver.requests) if request.path == path]
    return [(headers["Tickbook-Scheduled-For"], headers["Idempotency-Key"]) for headers in sent]
