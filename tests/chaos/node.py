"""A scheduler or worker with its own database proxy, and the faults that can be injected into it.

Each fault method returns when the fault is over. It returns whether the fault took effect.
"""

import re
import signal
import time
from pathlib import Path

import psycopg

from tests.chaos.installation import LEASE, Fault, poll_until
from tests.chaos.proxy import Proxy, Trap
from tests.support.programs import skip_missing

_TRAP_SECONDS = 2  # How long to wait for a process to trigger a trap.
_TIMEOUT = 60


def libfaketime():
    found = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    return str(found or skip_missing("faketime", "faketime"))


class Node:
    def __init__(self, site, servers, role, number):
        self.site, self.role, self.name = site, role, f"{role}{number}"
        self.random = site.random(self.name)
        self.proxy = Proxy(servers.route, hosts=2)
        self._url = servers.url(self.proxy.ports, self.name)

    def start(self, env=None):
        env = {"DATABASE_URL": self._url, **(env or {})}
        flags = ["--queues=*"] if self.role == "worker" else []
        self.process = self.site.start(self.name, f"run_{self.role}", *flags, env=env)

    def wait_until_running(self):
        poll_until(_TIMEOUT, lambda: "is running" in self.process.log or not self.process.running)

    def inject(self, kind):
        if not self.process.running:
            self.site.add_problem("process died by itself", f"{self.name}: {self.process.log[-300:]}")
            self.start()
            self.wait_until_running()
        fault = Fault(kind, time.time(), self.process.pid)
        if took_effect := FAULTS[kind](self):
            self.site.faults.append(fault)
        return took_effect

    def stop(self):
        """Send SIGTERM, and return whether the process stopped."""
        self.process.signal(signal.SIGTERM)
        if not (stopped := poll_until(_TIMEOUT, lambda: not self.process.running)):
            self.site.add_problem("process hung", f"{self.name} ignored SIGTERM")
            self.process.end()
        return stopped

    def kill(self):
        self.process.signal(signal.SIGKILL)  # Tickbook itself must end the children.
        killed = self.process.wait() == -signal.SIGKILL
        self.start()
        self.wait_until_running()
        return killed

    def terminate(self, env=None):
        stopped = self.stop()
        self.start(env)
        self.wait_until_running()
        return stopped

    def skew_clock(self):
        """Restart the process with a wrong clock, which lasts until its next start."""
        seconds = self.random.choice((-60, 60)) * self.random.randint(2, 15)
        fake = {"LD_PRELOAD": libfaketime(), "FAKETIME": f"{seconds:+}", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        # With that fix on, timed waits return at once: threads spin for the GIL, and starve the machine.
        self.terminate(fake | {"FAKETIME_FORCE_MONOTONIC_FIX": "0"})
        reported = re.search(r"Clocks: (\S+) (\S+)", self.process.log)
        off_by = reported and (float(reported[1]) - float(reported[2])) - (time.time() - time.monotonic())
        return bool(reported) and abs(off_by - seconds) < 5 and self.process.running

    def freeze(self, until=None):
        self.process.signal(signal.SIGSTOP)
        return self._unfreeze(time.monotonic(), until)

    def freeze_in_transaction(self):
        """Freeze the process while the proxy holds its write, so that it cannot have sent the commit."""
        trap = Trap("write", "pass", before=lambda: self.process.signal(signal.SIGSTOP))
        if not self._wait_for_trap(trap):
            return False
        since = time.monotonic()
        seen = poll_until(LEASE, self._holds_locks)
        return self._unfreeze(since) and seen

    def cut_off(self, until=None):
        """Cut this process off from the database for longer than a lease."""
        with self.proxy.partitioned():
            self._outlast_a_lease(time.monotonic(), until)
        healed = time.time()
        return poll_until(_TIMEOUT, lambda: self.proxy.answered_at > healed)

    def stall(self):
        trap = Trap("statement", self.random.choice(("stall", "stall answer")), self.random.randrange(50))
        return self._wait_for_trap(trap) and self._wait_for_reconnect(trap)

    def lose_commit_answer(self):
        trap = Trap("commit", "stall answer" if self.random.random() < 0.2 else "drop answer")
        # Or a worker would lose each first commit after the last fault, and never get as far as a claim.
        trap.skip = self.random.randrange(6) if self.role == "worker" else 0
        return self._wait_for_trap(trap) and self._wait_for_reconnect(trap)

    def _wait_for_trap(self, trap):
        self.proxy.set(trap)
        if trap.triggered.wait(_TRAP_SECONDS):
            return True
        return not self.proxy.set(None) and trap.triggered.wait(_TRAP_SECONDS)

    def _wait_for_reconnect(self, trap):
        if trap.then != "drop answer" and not trap.hung_up.wait(_TIMEOUT):
            self.site.add_problem("process hung", f"{self.name} kept waiting on a stalled connection")
        return True

    def _outlast_a_lease(self, since, until):
        time.sleep(max(0, since + LEASE + self.random.uniform(0.2, 2) - time.monotonic()))
        if until:
            poll_until(_TIMEOUT, until)

    def _unfreeze(self, since, until=None):
        self._outlast_a_lease(since, until)
        state = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[0]
        self.process.signal(signal.SIGCONT)
        began = time.time() - (time.monotonic() - since)
        self.site.freezes.append(Fault("SIGSTOP", began, self.process.pid, until=time.time()))
        return state == "T"

    def _holds_locks(self):
        try:
            return bool(
                self.site.query(
                    "SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction'"
                    f" AND backend_xid IS NOT NULL AND application_name = '{self.name}'"
                    " AND state_change > now() - interval '2 s' AND state_change < now() - interval '0.2 s'"
                )
            )
        except psycopg.OperationalError:
            return False


FAULTS = {
    "SIGKILL": Node.kill,
    "SIGTERM": Node.terminate,
    "SIGSTOP": Node.freeze,
    "SIGSTOP in a transaction": Node.freeze_in_transaction,
    "cut off": Node.cut_off,
    "stalled connection": Node.stall,
    "lost commit answer": Node.lose_commit_answer,
    "wrong clock": Node.skew_clock,
}
