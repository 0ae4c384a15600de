"""Read all that an installation shows, and compare two readings."""

import re
import urllib.request
from html import unescape
from urllib.parse import urlencode

from tests.acceptance.deploy.helpers import Api
from tests.support.deployment import get

LISTS = ("jobs", "runs", "secrets", "teams", "alerts", "incidents")


def read_all(url, tokens):
    """Return every answer of the API under a name such as `root jobs/KEY/events`, and the counters."""
    answers = {}
    for account, token in tokens.items():
        api = Api(url, token)
        seen = {name: api(f"{name}/?page_size=1000")["results"] for name in LISTS}
        for job in seen["jobs"]:
            name = f"jobs/{job['key'] or job['id']}"
            seen[name] = api(f"jobs/{job['id']}/")
            seen[f"{name}/events"] = api(f"jobs/{job['id']}/events/")["results"]
        seen |= {f"runs/{run['id']}": api(f"runs/{run['id']}/") for run in seen["runs"]}
        seen["alerts/default"] = api("alerts/default/?team=sales")
        answers |= {f"{account} {name}": answer for name, answer in seen.items()}
    answers["queues"] = {queue["name"]: queue for queue in Api(url, tokens["root"])("queues/")["results"]}
    metrics = get(f"{url}/metrics", Authorization=f"Bearer {tokens['root']}")[1]
    answers["metrics"] = dict(re.findall(r"^(tickbook_\w+_total\S*) (\S+)", metrics, re.MULTILINE))
    return answers


def differences(old, new, place=""):
    """Yield a line for each value of `old` that `new` does not give. New fields are no difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from differences(value, new.get(name, "(missing)"), f"{place}.{name}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}.{index}")
    elif old != new:
        yield f"{place}: {old!r} became {new!r}"


class Console:
    """A browser's login. Its cookies go to any port of the host, so `url` may be changed."""

    def __init__(self, url):
        self.url = url
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )

    def log_in(self, username, password):
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.open("/admin/login/"))[1]
        form = {"username": username, "password": password, "csrfmiddlewaretoken": token, "next": "/admin/"}
        assert 'name="password"' not in self.open("/admin/login/", urlencode(form).encode())

    def open(self, path, form=None):
        try:
            with self._opener.open(self.url + path, form, timeout=60) as response:
                assert path == "/admin/login/" or "/login/" not in response.url, "The login has ended."
                return response.read().decode()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{path} gave {error.code}.") from None

    def open_every_page(self):
        """Follow the links from the first page, without filters and confirmations. Return the paths."""
        opened, found = set(), {"/admin/"}
        while found:
            opened.add(path := found.pop())
            links = map(unescape, re.findall(r'<a [^>]*?href="(/admin/[^"?#]*)"', self.open(path)))
            found |= {link for link in links if not re.search(r"/\d+/(?!change/|history/).", link)} - opened
        return opened
