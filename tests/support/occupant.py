"""A command for jobs to run: `occupant.py FOLDER SECONDS`. It needs nothing but the standard library.

It takes the first free seat in the folder, notes that, and stays until the folder's gate is open and then
for SECONDS more. A seat is a file lock, which ends with its process however that ends. So seat n is taken
only while more than n occupants are alive, whatever any clock or database says.
"""

import fcntl
import json
import os
import sys
import time


def take_seat(folder):
    seat = 0
    while True:
        try:
            fcntl.flock(os.open(f"{folder}/{seat}", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            seat += 1
        else:
            return seat


def main(folder, seconds):
    facts = {"seat": take_seat(folder), "pid": os.getpid()}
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
