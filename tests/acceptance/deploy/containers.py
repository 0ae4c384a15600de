"""Stand-ins for a container and for Docker's command line. The processes in them are real."""

import json
import os
import signal
import socketserver
import subprocess
import sys
import threading

from tests.acceptance.deploy.helpers import DEPLOY, compose_service
from tests.support.processes import descendants
from tests.support.programs import find, skip_missing
from tests.support.waiting import wait_for

_UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
_CLIENT = """#!{python} -IS
import json, socket, sys
with socket.create_connection(("127.0.0.1", {port})) as engine:
    engine.sendall(json.dumps(sys.argv[1:]).encode() + b"\\n")
    status, output = json.load(engine.makefile())
for line in output:
    print(line)
sys.exit(status)
"""


def require_containers():
    if not find("tini"):
        skip_missing("tini", "tini")
    if not find("unshare") or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        skip_missing("An unshare that may create user and PID namespaces", "util-linux")


class Container:
    """A command as PID 1 of its own namespace. When it exits, the kernel kills all else in there."""

    def __init__(self, deployment, argv):
        self._deployment = deployment
        self.alive_file = deployment.folder / f"alive-{len(deployment.processes)}"
        path = os.pathsep.join([str(DEPLOY), os.path.dirname(sys.executable), os.environ["PATH"]])
        env = {"PATH": path, "TICKBOOK_ALIVE_FILE": self.alive_file}
        self.process = deployment.spawn([*_UNSHARE, *argv], env=env)
        children = ["pgrep", "-P", str(self.process.pid)]
        self.pid = int(wait_for(lambda: subprocess.run(children, capture_output=True).stdout))

    def signal(self, number):
        if self.pid in descendants(self.process.pid):
            os.kill(self.pid, number)

    def exec(self, argv):
        enter = ["nsenter", f"--target={self.pid}", "--user", "--pid", "--mount", "--preserve-credentials"]
        return self._deployment.spawn([*enter, *argv])


class Docker:
    """Answers the commands that compose-replace-workers uses. `path` has the `docker` that asks it."""

    def __init__(self, deployment, folder):
        self._deployment = deployment
        self._service = compose_service("worker")
        self.containers, self.restart_policies = {}, {}
        self.ready_at_each_kill = []
        answer = self._answer

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                self.wfile.write(json.dumps(answer(json.loads(self.rfile.readline()))).encode())

        self._server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
        client = folder / "docker"
        client.write_text(_CLIENT.format(python=sys.executable, port=self._server.server_address[1]))
        client.chmod(0o755)
        self.path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.server_close()

    def scale(self, count):
        while len(self.containers) < count:
            name = f"worker-{len(self.restart_policies)}"
            argv = [*self._service["entrypoint"], *self._service["command"]]
            self.containers[name] = Container(self._deployment, argv)
            self.restart_policies[name] = self._service["restart"]

    def _answer(self, args):
        match args:
            case ["compose", "ps", "--all", "--quiet", "worker"]:
                return 0, list(self.containers)
            case ["compose", "rm", "--force", "worker"]:
                self.containers = {name: c for name, c in self.containers.items() if c.process.running}
            case ["compose", "up", "--detach", "--no-deps", "--no-recreate", "--scale", scale, "worker"]:
                self.scale(int(scale.removeprefix("worker=")))
            case ["inspect", "--format", "{{.HostConfig.RestartPolicy.Name}}", name]:
                return 0, [self.restart_policies[name]]
            case ["inspect", "--format", "{{.State.Health.Status}}", name]:
                return 0, ["healthy" if self.containers[name].alive_file.exists() else "starting"]
            case ["update", "--restart=no", name]:
                self.restart_policies[name] = "no"
            case ["kill", "--signal=USR1", name] if self.restart_policies[name] == "no":
                ready = {name for name, each in self.containers.items() if each.alive_file.exists()}
                self.ready_at_each_kill.append(ready)
                self.containers[name].signal(signal.SIGUSR1)
            case ["wait", *names]:
                return 0, [self.containers[name].process.wait(120) for name in names]
            case ["rm", *names] if not any(self.containers[name].process.running for name in names):
                self.containers = {name: c for name, c in self.containers.items() if name not in names}
            case _:
                return 1, [f"Refused: docker {args}"]
        return 0, []
