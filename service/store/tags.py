"""What a job or a certificate is found by: its labels, data sets, name and recommendation."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from service.store.tables import job_tags

_LABEL, _NAME = "label:", "name:"
# A comma parts two labels only if another `=` comes before the next comma.
_BETWEEN_LABELS = re.compile(r",(?=[^,]*=)")


def dataset_tag(id: str) -> str:
    return f"dataset:{id}"


def recommendation_tag(action: str) -> str:
    return f"recommendation:{action}"


def name_tag(name: str) -> str:
    return _NAME + _folded(name)


def tags_of(name: str | None, labels: Mapping[str, str], datasets: Iterable[str]) -> set[str]:
    tags = {f"{_LABEL}{label}={value}" for label, value in labels.items()}
    return tags | set(map(dataset_tag, datasets)) | ({name_tag(name)} if name else set())


def label_tags(connection: sa.Connection, text: str) -> list[str]:
    """`name=value` to the letter if any job has it, and otherwise as a list prints labels."""
    exact, whole = _LABEL + text, _trimmed(text)
    for tag in dict.fromkeys([exact, whole]):
        if connection.scalar(sa.select(sa.exists().where(job_tags.c.tag == tag))):
            return [tag]
    return [_trimmed(part) for part in _BETWEEN_LABELS.split(text)]


def name_holds(tags: sa.Table, part: str) -> sa.ColumnElement[bool]:
    escaped = re.sub(r"[/%_]", r"/\g<0>", _folded(part))
    return tags.c.tag.like(f"{_NAME}%{escaped}%", escape="/")


def label_is_or_has(tags: sa.Table, word: str) -> sa.ColumnElement[bool]:
    """A label of that name, or with that value. SQLite's LIKE would overlook letter case."""
    tag, start, end = tags.c.tag, f"{_LABEL}{word}=", f"={word}"
    return tag.startswith(_LABEL) & (
        (sa.func.substr(tag, 1, len(start)) == start)
        | (sa.func.substr(tag, sa.func.length(tag) - len(word)) == end)
    )


def _trimmed(label: str) -> str:
    name, _, value = label.partition(" = " if " = " in label else "=")
    return f"{_LABEL}{name.strip()}={value.strip()}"


def _folded(text: str) -> str:
    """Here and not in SQL, since the two databases fold different letters.

    A page shows a run of spaces as one. Turkish pairs I with ı and İ with i, so all four are one.
    """
    lower = unicodedata.normalize("NFD", text).casefold().replace("ı", "i").replace("i\u0307", "i")
    return " ".join(unicodedata.normalize("NFC", lower).split())
