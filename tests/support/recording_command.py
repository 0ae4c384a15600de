"""A command for jobs to run: `recording_command.py FOLDER SECONDS`. It imports only the standard library.

It locks the first free numbered file in the folder and records its start. It exits SECONDS after the file
`gate` appears. A file lock ends with its process, so lock n is held only while more than n of these
commands are alive. That shows overlaps without trusting a clock or the database.
"""

import fcntl
import json
import os
import sys
import time


def lock_first_free_file(folder):
    lock_number = 0
    while True:
        try:
            fcntl.flock(os.open(f"{folder}/{lock_number}", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock_number += 1
        else:
            return lock_number


def main(folder, seconds):
    facts = {"lock_number": lock_first_free_file(folder), "pid": os.getpid()}
    for name in ("idempotency_key", "scheduled_for"):
        facts[name] = os.environ[f"TICKBOOK_{name.upper()}"]
    for name in ("run_id", "job_id", "attempt"):
        facts[name] = int(os.environ[f"TICKBOOK_{name.upper()}"])
    with open(f"{folder}/starts", "a") as starts:
        starts.write(json.dumps(facts) + "\n")
    while not os.path.exists(f"{folder}/gate"):
        time.sleep(0.02)
    time.sleep(float(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
