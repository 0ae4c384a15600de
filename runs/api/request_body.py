"""Reads a request's JSON body. DRF would give all routes one size limit, and ignore a chunked body."""

import json
import math
from typing import IO, Any

from django.http import HttpRequest
from rest_framework.exceptions import APIException, ParseError, UnsupportedMediaType

from runs.formats.storable import MAX_DIGITS

MIB = 1024 * 1024
MAX_VALUES = 1_000_000  # A parsed value takes up to 200 bytes of memory, though `{}` is only two.
_MAX_DISCARDED_MIB = 128
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{,'))


class TooLarge(APIException):
    status_code = 413


class LengthRequired(APIException):
    status_code = 411
    default_detail = "This server cannot read a chunked body. Send a Content-Length header."


def read_json(request: HttpRequest, limit: int) -> Any:
    """Return the parsed body, which may have up to `limit` bytes. A missing body counts as `{}`."""
    try:
        raw = _read(request, limit)
    except OSError:
        raise ParseError("The body did not arrive whole. Send it again.") from None
    # With a length but no bytes, the body broke off, or was a form that the CSRF check has consumed.
    if not raw and request.META.get("CONTENT_LENGTH") in (None, "", "0"):
        return {}
    if request.content_type != "application/json":
        raise UnsupportedMediaType("", "Send JSON, with the header Content-Type: application/json.")
    if _has_too_many_values(raw):
        raise ParseError(f"The body may hold at most {MAX_VALUES:,} JSON values. Send less at once.")
    return _parse(raw)


def _read(request: HttpRequest, limit: int) -> bytes:
    stream: HttpRequest | IO[bytes] = request
    if "Transfer-Encoding" in request.headers and "wsgi.input" in request.META:
        if not request.META.get("wsgi.input_terminated"):
            raise LengthRequired
        stream = request.META["wsgi.input"]
    raw = stream.read(limit + 1)
    if len(raw) <= limit:
        return raw
    # Read on, or a client that is still sending would get a connection reset in place of the response.
    for _ in range(_MAX_DISCARDED_MIB):
        if not stream.read(MIB):
            break
    raise TooLarge(f"The body may have at most {limit // MIB} MiB ({limit:,} bytes). Send less at once.")


def _has_too_many_values(raw: bytes) -> bool:
    """Count without parsing: every value but the outermost follows a comma or bracket outside any string."""
    if len(raw) <= MAX_VALUES:
        return False
    marks = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    if marks.count(b'"') > 4 * MAX_VALUES:  # A value and its key have at most four quotes.
        return True
    return sum(map(len, marks.split(b'"')[::2])) > MAX_VALUES


def _parse(raw: bytes) -> Any:
    try:
        data = json.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ParseError(f"Encode the body as UTF-8: byte {error.start} is not.") from None
    except json.JSONDecodeError as error:
        raise ParseError(f"The body is not JSON. {error}.") from None
    except ValueError:
        raise ParseError(f"A number may have at most {MAX_DIGITS:,} digits.") from None
    # Python reads NaN and Infinity. Inside the body, the field that gets one refuses it under its own name.
    if isinstance(data, float) and not math.isfinite(data):
        raise ParseError("NaN and infinity are not JSON. Give a JSON object.")
    return data
