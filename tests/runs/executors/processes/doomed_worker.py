"""A worker for tests to kill. It starts a command and a task that write process ids into the given file."""

import os
import signal
import sys
from pathlib import Path

import django

from runs.executors.processes.guardian import Guardian
from tests.support.executor_driver import Driver, command, lines, python


def die_before_reporting_the_pid(pids):
    send = Guardian._send

    def send_or_die(guardian, verb, argument, *tag):
        if verb == "watch":
            pids.write_text(f"{argument}\n")
            os.kill(os.getpid(), signal.SIGKILL)
        send(guardian, verb, argument, *tag)

    Guardian._send = send_or_die


def main(pids, mode):
    django.setup()
    driver = Driver()
    if mode == "early":
        die_before_reporting_the_pid(pids)
        driver.run(command(["sleep", "600"]))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    daemon = f"(setsid sh -c 'echo $$ >>{pids}; exec sleep 600' >/dev/null 2>&1 &)"
    driver.submit(command(f"echo $$ >>{pids}; {daemon}; sleep 600 & echo $! >>{pids}; wait"))
    driver.submit(python("hang_with_subprocess", pids))
    driver.until(lambda: lines(pids.with_name("ask")))
    print(driver.run(command("echo alive")).output, len(driver.results), flush=True)
    driver.until(lambda: False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
