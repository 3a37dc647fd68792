"""What a source holds beyond its format: a note, or a refusal if it probably changes the answer."""

import re
from collections.abc import Collection, Iterable, Mapping

from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.trusted.errors import ProblemError

Telling = Mapping[str, str]
"""Patterns of names, and what to say of a part that has such a name."""

IN_A_MODEL: Telling = {
    r"(is_?)?(terminals?|terminated|dones?|absorbing|goals?)(_?states?)?": (
        "seems to mark where runs end; make those states stay where they are, with no reward"
    ),
    r"(actions?_?)?(masks?|feasible|allowed|available|admissible|valid)(_?actions?)?": (
        "seems to say which actions are allowed; take the others out of the model"
    ),
    r"costs?": "seems to hold costs; subtract them from the rewards",
    r"((p|q|prob|probability)_?)?(lower|upper)(_?bounds?)?": (
        "seems to bound the probabilities; give a `finite` table with `lower` and `upper`"
    ),
}


def unread(
    kind: str, names: Iterable[str], telling: Telling | None = None, ignore: Collection[str] = ()
) -> list[str]:
    """The note on these arrays, columns or the like, if there are any."""
    left = list(names)
    for name in left:
        for pattern, why in (telling or {}).items():
            if name not in ignore and re.fullmatch(pattern, name.replace(" ", "_"), re.I):
                raise ProblemError(
                    f"the {kind} {quoted(name)} is not read, but {why}. If it does not matter, "
                    f"pass --ignore {quoted(name)}"
                )
    if not left:
        return []
    return [f"not read: the {kind}{'s' * (len(left) > 1)} {listed(left)}"]
