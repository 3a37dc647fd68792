"""A certificate or a batch in the few words that a list has room for."""

import re
from collections.abc import Mapping

from service.web.numbers import at_most
from wmdp.schemas import Status
from wmdp_engine.explain.recommendation import is_optimal, loss_share, recommended
from wmdp_engine.formats.text import counted
from wmdp_engine.trusted.documents.certificate import Certificate

_OVERFLOW = re.compile(r"the next ('.*') goes beyond its range")


def advice(certificate: Certificate) -> str:
    """The recommendation's action, or `revoked`."""
    return "revoked" if certificate.revocation else recommended(certificate).action


def spelled(advice: str) -> str:
    """For a terminal: `gather data`, and not `gather_data`."""
    return advice.replace("_", " ")


def bound(certificate: Certificate) -> str:
    return "optimal" if is_optimal(certificate) else at_most(certificate.loss_bound)


def loss(certificate: Certificate) -> str:
    """The bound and its share of the estimate, for a cell of plain text."""
    part = loss_share(certificate)
    return bound(certificate) + (f" ({part})" if part else "")


def further_warnings(certificate: Certificate) -> list[str]:
    """Without those of an overflow that the next step already tells of."""
    step = "" if certificate.revocation else recommended(certificate).next_step
    told = step if "beyond its range" in step else ""
    return [
        warning
        for warning in certificate.warnings
        if not ((state := _OVERFLOW.search(warning)) and state[1] in told)
    ]


def batch_title(size: int) -> str:
    return f"Batch of {counted(size, 'problem')}"


def tally(counts: Mapping[Status, int]) -> str:
    """A job that failed is done, and one that was cancelled is not."""
    done = f"{counts['succeeded'] + counts['failed']:,} of {sum(counts.values()):,} done"
    ends: tuple[Status, ...] = ("failed", "cancelled")
    return ", ".join([done, *(f"{counts[end]:,} {end}" for end in ends if counts[end])])
