"""What an audit tells of the data that were removed."""

from collections.abc import Iterator

from wmdp.audit.replay import Replay


def removals(log: Replay) -> Iterator[tuple[str, str]]:
    """A check's name and detail for each erasure, and then for each deletion."""
    for erased, time in log.erasures.values():
        how = f"erased {_signed(time, erased.by)} ({erased.reason})"
        if id := erased.certificate_id:
            unchecked = "so its bounds could not be recomputed"
            yield "erased", f"certificate {id}: its data were {how}, {unchecked}"
        else:
            yield "erased", f"job {erased.job_id}: its request was {how}"
    for deleted, time in log.deletions:
        yield "deleted", f"data set {deleted.dataset} was deleted {_signed(time, deleted.by)}"


def _signed(time: str, by: str | None) -> str:
    return f"at {time} " + (f"by {by}" if by else "on a server with no API keys")
