"""Items as callers see them, and their parts as the databases hold them."""

import hashlib
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from langgraph.store.base import InvalidNamespaceError, Item, SearchItem

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.limits import MAX_BYTES, MAX_NESTING, nests_too_deep, storable

Namespace = tuple[str, ...]
Row = tuple[Any, ...]
"""An item's `COLUMNS`, in that order, sometimes followed by a score."""

COLUMNS = "id, namespace, key, value, version, created_at, updated_at, ttl, in_full"
ID, NAMESPACE, KEY, VALUE, VERSION, CREATED_AT, UPDATED_AT, TTL, IN_FULL, SCORE = range(10)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MINUTE = 60_000_000  # Times are stored as microseconds since the epoch.
LONG_NAME = 400  # Bytes. Six labels or keys of this length fit in a PostgreSQL index entry.


class VersionedItem(Item):
    """An item, with the version that `Store.commit` can expect of it."""

    __slots__ = ("version",)
    version: int


class VersionedSearchItem(SearchItem):
    """A search result, with the version that `Store.commit` can expect of it."""

    __slots__ = ("version",)
    version: int


def now() -> int:
    return time.time_ns() // 1000


def to_item(row: Row) -> VersionedItem:
    item = VersionedItem(**_fields(row))
    item.version = row[VERSION]
    return item


def to_search_item(row: Row) -> VersionedSearchItem:
    item = VersionedSearchItem(**_fields(row), score=row[SCORE] if len(row) > SCORE else None)
    item.version = row[VERSION]
    return item


def _fields(row: Row) -> dict[str, Any]:
    if row[IN_FULL]:
        namespace, key = orjson.loads(row[IN_FULL])
    else:
        namespace, key = decode_namespace(row[NAMESPACE]), row[KEY]
    return {
        "namespace": namespace,
        "key": key,
        "value": orjson.loads(row[VALUE]),
        "created_at": EPOCH + timedelta(0, 0, row[CREATED_AT]),
        "updated_at": EPOCH + timedelta(0, 0, row[UPDATED_AT]),
    }


def check_labels(namespace: Namespace) -> None:
    for label in namespace:
        if not isinstance(label, str) or not label or "." in label or "\0" in label:
            raise InvalidNamespaceError(
                f"Invalid namespace label {label!r:.60} in {namespace!r:.80}. Labels must be "
                "strings, cannot be empty, and cannot contain periods or NUL bytes."
            )


def encode_namespace(namespace: Namespace) -> bytes:
    """End each label with NUL, so that bytes sort as tuples do and a prefix is one range."""
    if isinstance(namespace, str):
        raise InvalidNamespaceError(f"A namespace is a tuple of labels: ({namespace!r:.60},).")
    check_labels(namespace)
    try:
        encoded = "\0".join((*namespace, "")).encode()
    except UnicodeEncodeError:
        raise InvalidNamespaceError(f"{namespace!r:.80} holds an unpaired surrogate.") from None
    if len(encoded) > LONG_NAME:
        return "\0".join((*map(_shortened, namespace), "")).encode()
    return encoded


def decode_namespace(encoded: bytes) -> Namespace:
    return tuple(encoded.decode().split("\0")[:-1])


def end_of(prefix: bytes) -> bytes:
    """The first bytes past every namespace under an encoded prefix."""
    return prefix[:-1] + b"\x01" if prefix else b"\xff"


def encode_key(key: object) -> str:
    if not isinstance(key, str) or storable(key) != key:
        raise InputError(f"A key must be text with no NUL or unpaired surrogate: {key!r:.60}.")
    return _shortened(key)


def in_full(namespace: Namespace, key: str, encoded: tuple[bytes, str]) -> str | None:
    """What to keep beside an address that was shortened, to give it back as it came."""
    if encoded[1] == key and b"." not in encoded[0]:
        return None
    return orjson.dumps([namespace, key]).decode()


def _shortened(name: str) -> str:
    """A long label or key as its start, a dot (which no label holds) and its hash."""
    encoded = name.encode()
    if len(encoded) <= LONG_NAME:
        return name
    digest = hashlib.blake2b(encoded, digest_size=16).hexdigest()
    return f"{encoded[:LONG_NAME].decode(errors='ignore')}.{digest}"


def encode_value(key: str, value: object) -> str:
    """The value as compact JSON, in the one spelling that filters rely on."""
    if not isinstance(value, Mapping):
        raise InputError(f"The value of {key!r:.60} must be a dict, not {type(value).__name__}.")
    try:
        encoded = orjson.dumps(
            value, default=_plain, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
        )
    except TypeError as error:
        raise InputError(
            f"The value of {key!r:.60} is not JSON of at most {MAX_NESTING} levels: {error}."
        ) from None
    if len(encoded) > MAX_BYTES:
        raise InputError(
            f"The value of {key!r:.60} is {len(encoded):,} bytes; "
            f"the limit is {MAX_BYTES >> 20} MB."
        )
    if nests_too_deep(encoded):
        raise InputError(f"The value of {key!r:.60} is nested more than {MAX_NESTING} levels deep.")
    return encoded.decode()


def _plain(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError
