import os
import secrets
import sys
from pathlib import Path

import psycopg
import pytest

from tests.support.postgres import Cluster
from tests.support.receiver import Receiver


@pytest.fixture(scope="session")
def _server():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def new_database(_server):
    """A function that creates a database, empty or copied from a URL, and returns its URL."""

    def create(like="/template0"):
        name = f"deploy_{secrets.token_hex(4)}"
        with psycopg.connect(_server.url(), autocommit=True) as server:
            server.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
        return _server.url(name)

    return create


@pytest.fixture
def site(fresh_install):
    """A fresh install with `tickbook` and `gunicorn` on the path, whose jobs may call loopback."""
    fresh_install.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    fresh_install.env["TICKBOOK_HTTP_ALLOW"] = "127.0.0.0/8"
    return fresh_install


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
