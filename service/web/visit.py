"""Who is looking at the page that is being made, for the parts that many pages share."""

from contextvars import ContextVar
from typing import NamedTuple

from service.settings import Settings


class Visit(NamedTuple):
    may_submit: bool
    has_query: bool
    settings: Settings


current: ContextVar[Visit] = ContextVar("visit")
