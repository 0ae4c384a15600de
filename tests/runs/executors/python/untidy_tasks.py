"""Tasks that are stopped, and tasks that leave things behind in their process."""

import asyncio
import contextvars
import decimal
import gc
import locale
import logging
import multiprocessing
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib.auth.models import Group
from django.core import mail
from django.core.cache import caches
from django.db import connection, transaction
from django.utils import timezone, translation

from runs.context import Stopped
from tests.sample_tasks import _append, _wait_for, task

POOL = ThreadPoolExecutor(2)
TENANT = contextvars.ContextVar("tenant", default=None)
kept = []


def _hang(path):
    _append(path, os.getpid())
    time.sleep(600)


@task
def clean_up(path, then="raise"):
    try:
        _hang(path)
    except Exception:
        print("caught as an Exception")
    except Stopped as stopped:
        print(stopped.reason)
        if then == "raise":
            raise
        if then == "fail":
            raise ValueError("The clean-up failed.") from None
        if then == "hang":
            _hang(path)
    finally:
        print("finally")
    return "finished"


@task
async def clean_up_async(path, in_sync_code=False):
    try:
        if in_sync_code:
            await sync_to_async(clean_up.func)(path)
        else:
            _append(path, os.getpid())
            await asyncio.sleep(600)
    except asyncio.CancelledError:
        await sync_to_async(print)("cancelled")
        raise


@task
def write_and_hang(path, sql=None):
    try:
        with transaction.atomic():
            Group.objects.create(name="half done")
            if not sql:
                _hang(path)
            with connection.cursor() as cursor:
                cursor.execute(sql)
    finally:
        Group.objects.create(name="cleaned up")


@task
def terminate_a_fork():
    process = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    process.start()
    process.terminate()
    process.join()
    program = subprocess.Popen(["sleep", "600"])
    program.terminate()
    return [process.exitcode, program.wait()]


@task
def surroundings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        has_loop = sys.version_info >= (3, 14) or bool(asyncio.get_event_loop())
    print("out")
    print("err", file=sys.stderr)
    return {
        "pid": os.getpid(),
        "cwd": os.getcwd(),
        "environment": subprocess.run(["env"], capture_output=True, text=True).stdout.splitlines(),
        "local time": time.tzname,
        "umask": os.umask(0o022),
        "alarm": signal.alarm(0),
        "handlers": [repr(signal.getsignal(number)) for number in signal.valid_signals()],
        "zone": timezone.get_current_timezone_name(),
        "language": translation.get_language(),
        "tenant": TENANT.get(),
        "cache": id(caches["default"]),
        "precision": decimal.getcontext().prec,
        "seeded": random.random() == random.Random(1).random(),
        "path": list(sys.path),
        "logging": [len(logging.root.handlers), logging.root.level, logging.root.manager.disable],
        "warnings": len(warnings.filters),
        "loop": has_loop,
        "others": [socket.getdefaulttimeout(), sys.getrecursionlimit(), gc.isenabled()],
        "locale": locale.setlocale(locale.LC_ALL),
    }


@task
def change_everything():
    os.environ.update(TEAM_PASSWORD="example", TZ="Asia/Tokyo", PATH="/nowhere")
    time.tzset()
    os.umask(0o777)
    signal.alarm(600)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGURG, signal.SIG_IGN)
    timezone.activate("Asia/Tokyo")
    translation.activate("de")
    TENANT.set("a")
    decimal.getcontext().prec = 2
    random.seed(1)
    sys.path.insert(0, "/nowhere")
    logging.root.addHandler(logging.NullHandler())
    logging.root.setLevel(logging.DEBUG)
    logging.disable()
    warnings.simplefilter("error")
    asyncio.run(asyncio.sleep(0))
    socket.setdefaulttimeout(1)
    sys.setrecursionlimit(200)
    gc.disable()
    locale.setlocale(locale.LC_ALL, "C")
    with open(os.devnull, "w") as nothing:
        os.dup2(nothing.fileno(), 2)
    sys.stdout = None
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)


def _chatter(gate, done):
    while not Path(gate).exists():
        print("team A's text")
        time.sleep(0.001)
    Path(done).touch()


@task
def leave(what, gate="", done=""):
    loop = f"until [ -e {gate} ]; do echo text of team A; sleep 0.01; done; echo last; touch {done}"
    if what in ("thread", "daemon"):
        threading.Thread(target=_chatter, args=[gate, done], daemon=what == "daemon").start()
    elif what == "pool work":
        POOL.submit(_chatter, gate, done)
    elif what == "child":
        kept.append(subprocess.Popen(loop, shell=True))
    elif what == "orphan":
        subprocess.run(f"({loop}) &", shell=True, start_new_session=True)
    elif what == "memory":
        kept.append(b"x" * 40 * 2**20)
    elif what == "limit":
        resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))
    elif what == "priority":
        os.nice(1)
    elif what == "blocked signal":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    return os.getpid()


@task
def use(what):
    if what == "pool":
        POOL.submit(print, "in the pool").result()
    elif what == "asgiref":
        asyncio.run(sync_to_async(print)("in asgiref's thread"))
    elif what == "subprocess":
        subprocess.run(["true"])
    elif what == "memory":
        assert b"x" * 40 * 2**20
    return os.getpid()


@task
def query_from_threads():
    """Return how many connections of earlier calls are still open."""
    still_open = sum(each.connection is not None for each in kept)

    def query(_):
        Group.objects.count()
        kept.append(transaction.get_connection())

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(query, range(10)))
    POOL.submit(query, 0).result()
    return [os.getpid(), still_open]


@task
def wait_and_report(path, gate):
    _append(path, os.getpid())
    _wait_for(gate)
    return os.getpid()


@task
def send_mail_and_read(name):
    mail.send_mail("From the task", "Hello", None, ["someone@example.com"])
    return getattr(settings, name)
