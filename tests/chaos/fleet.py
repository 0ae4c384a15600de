"""Three schedulers and three workers on PostgreSQL, and the rounds of faults that they go through."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.node import FAULTS, Node
from tests.chaos.site import LEASE, Fault, within

# Starting a process costs as much as a second of the load, so most faults leave it alive.
_WEIGHTS = {
    "SIGKILL": 14,
    "SIGTERM": 2,
    "SIGSTOP": 5,
    "SIGSTOP in a transaction": 5,
    "stalled connection": 26,
    "lost commit answer": 45,
    "wrong clock": 3,
}
OUTAGES = ("PostgreSQL restart", "PostgreSQL crash", "failover")
POOLER = "PgBouncer phase"
KINDS = (*FAULTS, *OUTAGES, POOLER)


class Fleet:
    def __init__(self, site, servers, patience):
        self.site, self.servers, self.patience = site, servers, patience
        self.random = site.random("fleet")
        self.nodes = [Node(site, servers, role, n) for role in ("scheduler", "worker") for n in (1, 2, 3)]

    def start(self):
        for node in self.nodes:
            node.start()
        for node in self.nodes:
            node.wait_until_running()

    def stop(self):
        for node in self.nodes:
            if not node.process.running:
                self.site.find("process died by itself", f"{node.name}: {node.process.log[-300:]}")
        self._each(Node.stop)

    def storm(self, seconds, outage=None):
        """One fault after another for each node, and an outage in the middle.

        One worker is spared, to take over the others' runs while they may still report on them.
        """
        deadline = time.monotonic() + seconds
        spared = self.random.choice([node for node in self.nodes if node.role == "worker"])

        def torment(node):
            while node is not spared and time.monotonic() < deadline:
                node.suffer(*node.random.choices(list(_WEIGHTS), _WEIGHTS.values()))
                time.sleep(node.random.uniform(0, 0.3))

        def meanwhile():
            time.sleep(seconds / 2)
            self.outage(outage)

        self._each(torment, meanwhile if outage else None)

    def deal(self, kinds):
        """Each of these faults once to a scheduler and once to a worker, overlapping."""
        kinds = self.random.sample(list(kinds), len(kinds))

        def torment(node):
            for kind in kinds[self.nodes.index(node) % 3 :: 3]:
                any(node.suffer(kind) for _ in range(10))

        self._each(torment)

    def pooled(self, faults):
        """Calls `faults` while every connection goes through PgBouncer."""
        with self.servers.pooled() as transactions:
            for node in self.nodes:
                node.proxy.drop_connections()
            began = time.time()
            connected = self._all_connected(began)
            faults()
            if connected and transactions():
                self.site.faults.append(Fault(POOLER, began))

    def outage(self, kind, seconds=None, alone=False):
        if kind == "failover":
            gone, back = self.servers.fail_over()
        else:
            mode = "immediate" if kind == "PostgreSQL crash" else "fast"
            seconds = self.random.choice((0, 1, LEASE + 0.5)) if seconds is None else seconds
            gone, back = self.servers.restart(mode, seconds)
        self.site.faults.append(Fault(kind, gone, None, alone, back, self._all_connected(back)))
        time.sleep(max(0, back + 1 - time.time()))  # What falls due by then is measured too.

    def outage_alone(self, kind):
        self._calm()
        self.outage(kind, alone=True)
        self._calm()

    def kill_alone(self, patience=None):
        if node := self._holder():
            fault = Fault("SIGKILL", time.time(), node.process.pid, alone=True)
            if node.kill():
                self.site.faults.append(fault)
            within(patience or self.patience, lambda: self._taken_over(fault.pid))

    def freeze_alone(self):
        """It wakes when others are at work on its runs, which is when it could do most harm."""
        if node := self._holder():
            fault = Fault("SIGSTOP", time.time(), node.process.pid, alone=True)
            if node.freeze(until=lambda: self._taken_over(fault.pid)):
                self.site.faults.append(fault)

    def _holder(self):
        self._calm()
        workers = {node.process.pid: node for node in self.nodes}
        return workers.get(within(self.patience, lambda: self.site.holder(workers)))

    def _taken_over(self, pid):
        return self.site.holds_nothing(pid) and not self.site.query(
            "SELECT 1 FROM tickbook_runs_run WHERE finished_at IS NULL AND status = 'waiting' AND attempt > 0"
        )

    def _calm(self):
        """The backlog is gone. Runs that wait for their job's turn are no load."""
        self.site.settle(self.patience, prompt_only=True)

    def _all_connected(self, since):
        if within(60, lambda: all(node.proxy.answered_at > since for node in self.nodes)):
            return time.time()
        self.site.find("process hung", "not every process came back to the database")
        return None

    def _each(self, action, meanwhile=None):
        with ThreadPoolExecutor(len(self.nodes)) as threads:
            results = threads.map(action, self.nodes)
            if meanwhile:
                meanwhile()
            list(results)
