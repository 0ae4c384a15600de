import io
import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.api_client import Api, create_token


class Terminal:
    """Calls `job` and returns what it printed. `notes` is its standard error."""

    def __call__(self, *args, tty=False):
        out, err = io.StringIO(), io.StringIO()
        out.isatty = lambda: tty
        call_command("job", *map(str, args), stdout=out, stderr=err)
        self.notes = err.getvalue()
        return out.getvalue()

    def json(self, *args):
        return json.loads(self(*args, "--json"))

    def refusal(self, *args):
        with pytest.raises(CommandError) as raised:
            self(*args)
        assert "\n" not in str(raised.value)
        return str(raised.value)


@pytest.fixture
def terminal(world, monkeypatch):
    monkeypatch.setattr("runs.db.clock.now", lambda: world.now)
    return Terminal()


@pytest.fixture
def api(terminal):
    return Api(create_token("root", "--superuser"))
