"""A request's body as JSON. A large one is refused as soon as its beginning shows a fault."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import pydantic_core
from pydantic import BaseModel

from service.settings import MB
from wmdp_engine.parsing import check_beginning, validated, without_twins
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

Shape = TypeVar("Shape", bound=BaseModel)

# No JSON of this size takes much over 100 MB and half a second to parse.
SMALL_LIMIT = 4 * MB
# An empty object takes 3 bytes of JSON, almost nothing of its gzip, and 70 bytes of memory.
_FREE_PARTS = 2_000_000
_LONGEST_VALUE = 250_000
NESTED = "body: it is nested too deeply; no request needs 10 levels"


@dataclass(frozen=True)
class Body:
    """As it was sent, so that a small gzip costs its unpacked size only where it is read."""

    sent: bytes
    compressed: bool
    limit: int

    def unpacked(self, check: Callable[[Any], None] = lambda _: None) -> bytes:
        """The check gets the document as far as it has been read, and raises a ProblemError."""
        if not self.compressed and (len(self.sent) <= MB or self.limit <= SMALL_LIMIT):
            return self.sent
        content, parts, next_check = io.BytesIO(), 0, MB
        for chunk in self._chunks():
            if content.tell() + len(chunk) > self.limit:
                raise past_limit(self.limit)
            if content.tell() >= next_check:
                check(_beginning(content.getvalue()))
                # Only a body far larger than what was sent is worth the time of further checks.
                next_check = max(4 * next_check, 8 * len(self.sent), 8 * MB)
            if content.tell():
                _require_substance(chunk)
            if (parts := parts + sum(map(chunk.count, b"{[:"))) > _FREE_PARTS + len(self.sent):
                raise TooLargeError(
                    f"body: {len(self.sent):,} bytes of gzip unpack to over {_FREE_PARTS:,} "
                    "objects, lists and fields; send it without gzip, or split the request"
                )
            content.write(chunk)
        return content.getvalue() if self.compressed else self.sent

    def _chunks(self) -> Iterator[bytes]:
        sent = io.BytesIO(self.sent)
        stream = gzip.GzipFile(fileobj=sent) if self.compressed else sent
        try:
            yield from iter(lambda: stream.read(MB), b"")
        except (OSError, EOFError, zlib.error) as error:
            raise ProblemError(
                f"body: it is not gzip ({error}); correct Content-Encoding"
            ) from None


def past_limit(limit: int) -> TooLargeError:
    return TooLargeError(
        f"body: this route takes up to {limit / MB:g} MB; split the request, or upload its tables "
        "as several data sets"
    )


def _require_substance(chunk: bytes) -> None:
    if len(chunk) == MB and len(chunk.translate(None, b" \t\r\n\0")) < MB / 50:
        raise TooLargeError("body: a whole megabyte of it is almost all blanks; remove them")
    if len(chunk) == MB and b"," not in chunk:
        raise _long_value()


def _long_value() -> TooLargeError:
    return TooLargeError(
        f"body: it has a name, text or number of over {_LONGEST_VALUE:,} characters; shorten it"
    )


def _beginning(content: bytes) -> Any:
    """What is whole in the first part of a document, with its open lists and objects closed."""
    text = content.decode(json.detect_encoding(content), "ignore")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        # Near the end, the cut itself may be the fault.
        if error.pos < len(text) - _LONGEST_VALUE:
            is_text = error.msg.startswith("Unterminated string")
            raise (_long_value() if is_text else _not_json(error)) from None
    except RecursionError:
        raise ProblemError(NESTED) from None
    except ValueError as error:
        raise _not_json(error) from None
    _require_substance(content[-MB:])
    try:
        return pydantic_core.from_json(text.rpartition(",")[0] or text, allow_partial=True)
    except ValueError as error:
        raise (ProblemError(NESTED) if "recursion" in str(error) else _not_json(error)) from None


def _not_json(error: ValueError) -> ProblemError:
    return ProblemError(f"body: it is not JSON ({error}); send JSON in UTF-8")


def read_json(body: bytes) -> Any:
    """NaN passes, so that validation can name its place."""
    try:
        return json.loads(body, object_pairs_hook=without_twins)
    except ProblemError:
        raise
    except RecursionError:
        raise ProblemError(NESTED) from None
    except ValueError as error:
        raise _not_json(error) from None


def read_as(shape: type[Shape], body: Body) -> Shape:
    def fields(document: Any) -> Any:
        if not isinstance(document, dict):
            raise ProblemError(f"body: send an object, with {', '.join(shape.model_fields)}")
        return document

    content = body.unpacked(lambda beginning: check_beginning(shape, fields(beginning)))
    return validated(shape, fields(read_json(content)))
