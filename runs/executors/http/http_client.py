"""The aiohttp session for HTTP targets and alerts, and the messages for its failures."""

import os
import ssl
import string
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, urlsplit

import aiohttp
from django.core.exceptions import ImproperlyConfigured
from yarl import URL

from runs.conf import conf
from runs.executors.http.address_guard import AddressGuard
from runs.executors.http.resolver import ThreadPerLookupResolver
from runs.targets.placeholders import UnusableSecret

# This is below the idle timeout of common servers. A request sent as one hangs up would cost an attempt.
KEEP_ALIVE_SECONDS = 1.0
MAX_RESPONSE_HEADERS = 1000
MAX_RESPONSE_HEADER_BYTES = 64 * 1024
REQUEST_ERRORS = (aiohttp.ClientError, OSError, ValueError)
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)  # OpenSSL's codes for a chain that ends in no trusted root


def open_session(allowed: Iterable[str]) -> aiohttp.ClientSession:
    """Return a session that may reach public addresses and these networks. The caller sets the timeout."""
    try:
        guard = AddressGuard(allowed)
    except ValueError as error:
        raise ImproperlyConfigured(str(error)) from None
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0,
            resolver=ThreadPerLookupResolver(),
            keepalive_timeout=KEEP_ALIVE_SECONDS,
            socket_factory=guard.open_socket,
            ssl=_tls(),
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "Tickbook", "Accept-Encoding": "identity"},
        skip_auto_headers=["Content-Type"],
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
        trust_env=False,
        max_headers=MAX_RESPONSE_HEADERS + 2,  # aiohttp may count the status line and the empty line
        max_field_size=MAX_RESPONSE_HEADER_BYTES,
        max_line_size=MAX_RESPONSE_HEADER_BYTES,
    )
    # Otherwise aiohttp resends a GET, PUT or DELETE when the connection drops. There is no public option.
    session._retry_connection = False
    return session


def _tls() -> ssl.SSLContext | bool:
    """Return a context that trusts TICKBOOK_CA_BUNDLE as well, or True for aiohttp's default."""
    if not conf.ca_bundle:
        return True
    context = ssl.create_default_context()
    # Python 3.13 sets this flag. It refuses an authority from plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_verify_locations(conf.ca_bundle)
    except OSError as error:
        raise ImproperlyConfigured(f"TICKBOOK_CA_BUNDLE: cannot read {conf.ca_bundle}: {error}") from None
    return context


@lru_cache(maxsize=1024)
def exact_url(text: str) -> URL:
    """Return the URL with its path and query as written. yarl would re-encode them, and break signed URLs."""
    url = urlsplit(text)
    origin = str(URL(f"{url.scheme}://{url.netloc}")).rstrip("/")
    rest = f"{url.path}?{url.query}" if url.query else url.path
    return URL(origin + quote(rest, safe=string.punctuation), encoded=True)


def describe_failure(error: Exception) -> str:
    """Return why a request failed. aiohttp's own messages would quote the URL or the response."""
    match error:
        case UnusableSecret():
            return str(error)
        case UnicodeEncodeError(encoding="latin-1"):  # Its message would quote part of a password.
            return "Credentials in a URL must be Latin-1. Send others in an Authorization header."
        case aiohttp.ClientConnectorCertificateError():
            rejection = error.certificate_error
            why = str(getattr(rejection, "verify_message", rejection)).rstrip(".")
            unknown = getattr(rejection, "verify_code", None) in _UNKNOWN_AUTHORITY
            advice = " To trust a private authority, set TICKBOOK_CA_BUNDLE." if unknown else ""
            return f"The TLS certificate of {error.host} was refused: {why}.{advice}"
        case aiohttp.ClientConnectorDNSError():
            return f"The name {error.host} could not be resolved: {error.os_error}"
        case aiohttp.ClientConnectorError():
            cause = error.os_error
            code = cause.errno if isinstance(cause, ConnectionError) else None
            why = os.strerror(code) if code else cause.strerror or str(cause)
            return f"Could not connect to {error.host}, port {error.port}: {why}."
        case aiohttp.ServerDisconnectedError():
            return "The server closed the connection without a complete response."
        case aiohttp.ClientPayloadError():
            return "The response's body was cut short or malformed."
        case aiohttp.ClientResponseError() if error.message.startswith("Too many headers"):
            return f"The response has more than {MAX_RESPONSE_HEADERS:,} headers."
        case aiohttp.ClientResponseError() if error.message.startswith("Got more than"):
            return f"The response has a header of more than {MAX_RESPONSE_HEADER_BYTES:,} bytes."
        case aiohttp.ClientResponseError():
            return "The response is not valid HTTP."
    return f"The request failed: {_describe_cause(error)}."


def _describe_cause(error: BaseException) -> str:
    match error:
        case ssl.SSLError():
            return f"TLS error: {error.strerror or type(error).__name__}"
        case aiohttp.ClientError(__cause__=OSError() as underlying):
            return _describe_cause(underlying)
        case OSError(errno=int(number)):
            return os.strerror(number)
        case aiohttp.ClientError():
            return type(error).__name__
    return f"{type(error).__name__}: {error}".rstrip(".")
