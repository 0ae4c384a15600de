"""TICKBOOK_URL: the address at which people reach Tickbook."""

from urllib.parse import urlsplit

from scheduler_project.config.parsers import http_url

_DEFAULT_PORTS = {"http": 80, "https": 443}


def parse(text: str) -> str:
    """Return the URL as a browser sends it: with an ASCII host, and no default port or final slash."""
    url = urlsplit(http_url(text))
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("give a URL such as https://tickbook.example.com, with no user, query or fragment.")
    port = "" if url.port in (None, _DEFAULT_PORTS[url.scheme]) else f":{url.port}"
    return f"{url.scheme}://{hosts(text)[0]}{port}{url.path.rstrip('/')}"


def hosts(url: str) -> list[str]:
    """Return the entries that the URL needs in ALLOWED_HOSTS. An empty URL needs none."""
    if not (host := urlsplit(url).hostname):
        return []
    return [f"[{host}]" if ":" in host else host.encode("idna").decode()]
