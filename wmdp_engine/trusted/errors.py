"""The one error that bad input raises."""


class ProblemError(ValueError):
    """Input that cannot be certified. `detail` names the place and the remedy."""

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail


class TooLargeError(ProblemError):
    """Input past a stated limit. `detail` gives its size and what to reduce."""
