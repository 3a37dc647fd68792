"""How the trusted code says no."""

from dataclasses import dataclass


class ProblemError(ValueError):
    """Input that cannot be certified. `detail` names the place and the remedy."""

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail


class TooLargeError(ProblemError):
    """Input past a stated limit. `detail` gives its size and what to reduce."""


class WitnessError(ValueError):
    """A witness that proves nothing."""


@dataclass(frozen=True)
class Unavailable:
    """In place of a bound, or of something that a bound needs."""

    reason: str
