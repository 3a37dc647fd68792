"""API keys. Only a key's SHA-256 is kept: with 256 random bits there is nothing to guess."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from service.scopes import Scope
from service.store.clock import timestamp
from service.store.database import upsert
from service.store.tables import api_keys
from wmdp_engine.trusted.errors import ProblemError


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create(connection: sa.Connection, name: str, scope: Scope) -> str:
    """The new key's text, which cannot be had again."""
    if not re.fullmatch(r"\w[\w .@-]{0,99}", name):
        raise ProblemError("a key's name takes up to 100 letters, digits, spaces and . @ - _")
    key, order = f"wmdp_{secrets.token_urlsafe(32)}", list(Scope)
    included = order[: order.index(scope) + 1]
    row = {"name": name, "digest": digest_of(key), "scopes": included, "created_at": timestamp()}
    insert = upsert(connection, api_keys).on_conflict_do_nothing().returning(api_keys.c.name)
    if connection.execute(insert, row).first() is None:
        raise ProblemError(
            f"a key is or was named '{name}', and certificates record names; choose another"
        )
    return key


def revoke(connection: sa.Connection, name: str) -> None:
    once = sa.func.coalesce(api_keys.c.revoked_at, timestamp())
    update = api_keys.update().where(api_keys.c.name == name).values(revoked_at=once)
    if not connection.execute(update).rowcount:
        raise ProblemError(f"no key is named '{name}'; see `wmdp keys list`")


def every(connection: sa.Connection) -> Sequence[sa.Row[Any]]:
    return connection.execute(api_keys.select().order_by(api_keys.c.created_at)).all()
