"""What children hand back to be stored. It stands apart so that they need not load any SQL."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from wmdp_engine.trusted.documents.certificate import Certificate, SampleSize


@dataclass(frozen=True)
class Request:
    """A problem that has passed every check that needs no data."""

    document: bytes
    name: str | None
    series: str | None
    labels: dict[str, str]
    datasets: dict[str, str]
    """The id of each uploaded data set that it names → the place that names it."""
    inline_data: list[str]
    """The digests of its inline tables."""
    certificates: dict[str, str]
    """The id of each earlier certificate that it names → the place that names it."""
    prefix: str = ""
    """What an error starts with, to say which of a batch it is."""


class Solved(NamedTuple):
    certificate: Certificate | None
    plan: SampleSize | None
    files: Mapping[str, bytes]
