"""TICKBOOK_URL: the address at which people reach Tickbook, as their browsers will write it."""

from urllib.parse import urlsplit

from scheduler_project.config.environment import web_address

_USUAL_PORTS = {"http": 80, "https": 443}


def parse(text: str) -> str:
    """Without a final slash or a needless port."""
    url = urlsplit(web_address(text))
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("give a URL such as https://tickbook.example.com, with no user, query or fragment.")
    port = "" if url.port in (None, _USUAL_PORTS[url.scheme]) else f":{url.port}"
    return f"{url.scheme}://{hosts(text)[0]}{port}{url.path.rstrip('/')}"


def hosts(url: str) -> list[str]:
    if not (host := urlsplit(url).hostname):
        return []
    return [f"[{host}]" if ":" in host else host.encode("idna").decode()]


def authority(url: str) -> str:
    return urlsplit(url).netloc


def origins(url: str) -> list[str]:
    return [f"{urlsplit(url).scheme}://{authority(url)}"] if url else []


def has_path(url: str) -> bool:
    return bool(urlsplit(url).path)
