"""A policy for other programs: as CSV, and as a C header."""

import csv
import io
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from string import Template
from typing import Any

from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError

_ROWS_AT_ONCE = 2**16
_LINE_WIDTH = 96
# How many characters of a revocation's reason the compiler repeats.
_WARNED = 200


def is_timed(policy: Policy) -> bool:
    """Whether it is a horizon's, whose first axis is the step. A state may have that name too."""
    return len(policy.axes) > 1 and "default" in policy.axes[0]


def safe_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    starts_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(
        ("\t", "\r")
    )
    return "'" + text if starts_formula else text


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Numbers stay numbers, and text stays text."""
    output = io.StringIO()
    csv.writer(output).writerows(
        [safe_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return output.getvalue()


def policy_csv(policy: Policy) -> str:
    """A row for each cell. A continuous variable has the columns `<name>_from` and `<name>_to`."""
    return "".join(policy_csv_pieces(policy))


def policy_csv_pieces(policy: Policy) -> Iterator[str]:
    header: list[str] = []
    cells: list[list[str]] = []
    for axis in policy.axes:
        continuous = "edges" in axis
        header += (
            [f"{axis['name']}_{end}" for end in ("from", "to")] if continuous else [axis["name"]]
        )
        parts = itertools.pairwise(axis["edges"]) if continuous else zip(axis["values"])
        cells.append([csv_text([[*part, ""]]).removesuffix("\r\n") for part in parts])
    names = list(policy.actions[0])
    actions = [csv_text([[action[name] for name in names]]) for action in policy.actions]
    # A horizon has millions of rows, so each value is written once, and the rows only join them.
    states = map("".join, itertools.product(*cells))
    yield csv_text([header + names])
    for first in range(0, policy.table.size, _ROWS_AT_ONCE):
        chosen = policy.table[first : first + _ROWS_AT_ONCE].tolist()
        yield "".join([next(states) + actions[index] for index in chosen])


_HEADER = Template("""\
/* A control policy, exported by wmdp. It needs C99 or C++, and no library.
 * Certificate: $certificate
 * Verdict: $verdict
 *
 *     double state[${P}_STATE_SIZE];$clock
 *     state[$first_state] = ...;
 *     const double *action = ${p}_act(state);
 *     if (action) use(action[$first_action]);
 */
#ifndef ${P}_POLICY_H
#define ${P}_POLICY_H
$warning
$declarations

/* How many of the rising numbers are at most x. */
static inline long ${p}_rank(const double *rising, long count, double x) {
    long low = 0;
    while (low < count) {
        long middle = low + (count - low) / 2;
        if (rising[middle] <= x) low = middle + 1; else count = middle;
    }
    return low;
}

/* The action's variables, or a null pointer for a state outside the model. */
static inline const double *${p}_act(const double *state) {
    long cell = 0, at;
$lookups
    return ${p}_actions[${p}_table[cell]];
}

#endif
""")

_WRAP = Template("""\
/* An angle, brought into its range. The remainder is exact, as that of fmod is. */
static inline double ${p}_wrap(double x, double low, double high) {
    double period = high - low, step = period, rest = x < low ? low - x : x - low;
    if ((x >= low && x <= high) || !(rest <= 1.7976931348623157e308)) return x;
    while (step <= rest / 2) step *= 2;
    for (; step >= period; step /= 2) if (rest >= step) rest -= step;
    x = low + (x < low && rest > 0 ? period - rest : rest);
    return x < high ? x : high;
}""")


def policy_header(policy: Policy, prefix: str = "wmdp") -> str:
    """C source whose `<prefix>_act` agrees with `Policy.act`. Named values become constants."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", prefix):
        raise ProblemError("the prefix must be a short C name, such as 'heater'")
    source = _Source(prefix)
    names = list(policy.actions[0])
    states = source.enum("STATE", [axis["name"] for axis in policy.axes])
    actions = source.enum("ACTION", names)
    source.parts.append(
        f"enum {{ {prefix.upper()}_STATE_SIZE = {len(states)}, "
        f"{prefix.upper()}_ACTION_SIZE = {len(actions)} }};"
    )
    lookups = [source.lookup(index, axis) for index, axis in enumerate(policy.axes)]
    columns = [source.numbers(name, [action[name] for action in policy.actions]) for name in names]
    rows = ("{" + ",".join(map(repr, row)) + "}" for row in zip(*columns, strict=True))
    source.array(f"double {prefix}_actions[][{len(names)}]", rows)
    width = "char" if len(policy.actions) <= 2**8 else "short"
    width = "long" if len(policy.actions) > 2**16 else width
    numerals = [str(index) for index in range(len(policy.actions))]
    source.array(f"unsigned {width} {prefix}_table[]", (numerals[i] for i in policy.table.tolist()))
    if any(axis.get("wrap") for axis in policy.axes):
        source.parts.append(_WRAP.substitute(p=prefix))
    # Last, so that a variable's value of the same name keeps its constant.
    source.text("CERTIFICATE_ID", policy.certificate_id or "")
    verdict, warning = _standing(policy)
    timed = is_timed(policy)
    clock = f"\n *     state[{states[0]}] = ...;  // decisions so far, 0 to {policy.shape[0] - 1}"
    return _HEADER.substitute(
        p=prefix,
        P=prefix.upper(),
        certificate=_comment(policy.certificate_id or "none"),
        verdict=verdict,
        warning=warning,
        clock=clock if timed else "",
        first_state=states[timed],
        first_action=actions[0],
        declarations="\n\n".join(source.parts),
        lookups="\n".join(f"    {line}" for lines in lookups for line in lines),
    )


def _standing(policy: Policy) -> tuple[str, str]:
    """The verdict for the opening comment, and the directive that tells of a revocation."""
    if not policy.revocation:
        return _comment(policy.verdict or "unknown"), ""
    when, why = _comment(policy.revocation["revoked_at"]), _prose(policy.revocation["reason"])
    lines = textwrap.wrap(f'Reason: "{why}"', _LINE_WIDTH)
    # A line that ended in a backslash would be joined to the next.
    reason = "".join(f"\n * {line}" + " ." * line.endswith("\\") for line in lines)
    told = f"Do not use this policy: its certificate was revoked at {when} ({why:.{_WARNED}})"
    return f"REVOKED at {when}. Do not use this policy.{reason}", f"\n#warning {_literal(told)}\n"


class _Source:
    """C declarations, in which no two constants share a name."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.parts: list[str] = []
        reserved = ("POLICY_H", "STATE_SIZE", "ACTION_SIZE")
        self.taken = {f"{prefix}_{name}".upper(): 1 for name in reserved}

    def enum(self, group: str, names: Sequence[Any]) -> list[str]:
        constants = [self._constant(f"{self.prefix}_{group}_{name}") for name in names]
        lines = (
            f"    {constant} = {position}, /* {_comment(name)} */\n"
            for position, (constant, name) in enumerate(zip(constants, names, strict=True))
        )
        self.parts.append(f"enum {{\n{''.join(lines)}}};")
        return constants

    def numbers(self, name: str, values: Sequence[Any]) -> list[float]:
        """The values themselves or, if any is a name, their constants."""
        if not any(isinstance(value, str) for value in values):
            return [float(value) for value in values]
        positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
        self.enum(name, list(positions))
        return [float(positions[value]) for value in values]

    def text(self, name: str, value: str) -> None:
        constant = self._constant(f"{self.prefix}_{name}")
        self.parts.insert(0, f"#define {constant} {_literal(value)}")

    def array(self, declaration: str, entries: Iterable[str]) -> None:
        items = list(entries)
        count = max(1, _LINE_WIDTH // (max(map(len, items)) + 2))
        lines = (", ".join(items[first : first + count]) for first in range(0, len(items), count))
        body = ",\n    ".join(lines)
        self.parts.append(f"static const {declaration} = {{\n    {body}\n}};")

    def lookup(self, index: int, axis: dict[str, Any]) -> list[str]:
        """The statements that move `cell` on by this axis. NaN fails every comparison."""
        x, array = f"state[{index}]", f"{self.prefix}_axis_{index}"
        if "edges" in axis:
            size = len(axis["edges"]) - 1
            self.array(f"double {array}[]", (repr(float(edge)) for edge in axis["edges"]))
            wrap = []
            if axis.get("wrap"):
                angle = f"angle_{index}"
                wrap = [f"double {angle} = {self.prefix}_wrap({x}, {array}[0], {array}[{size}]);"]
                x = angle
            return [
                *wrap,
                f"if (!({x} >= {array}[0] && {x} <= {array}[{size}])) return 0;",
                f"at = {self.prefix}_rank({array}, {size}, {x}) - 1;",
                f"cell = cell * {size} + at;",
            ]
        values = self.numbers(axis["name"], axis["values"])
        order = sorted(range(len(values)), key=values.__getitem__)
        self.array(f"double {array}[]", (repr(values[position]) for position in order))
        position = "at"
        if values != sorted(values):
            self.array(f"long {array}_order[]", map(str, order))
            position = f"{array}_order[at]"
        return [
            f"at = {self.prefix}_rank({array}, {len(values)}, {x}) - 1;",
            f"if (at < 0 || {array}[at] < {x}) return 0;",
            f"cell = cell * {len(values)} + {position};",
        ]

    def _constant(self, text: str) -> str:
        letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        name = stem = re.sub(r"[^A-Z0-9]+", "_", letters.upper())
        while name in self.taken:
            self.taken[stem] += 1
            name = f"{stem}_{self.taken[stem]}"
        self.taken[name] = 1
        return name


def _literal(text: object) -> str:
    """A C string in ASCII, with no trigraph and nothing that looks like a comment's end."""
    raw = str(text).encode(errors="replace")
    return (
        '"'
        + re.sub(rb"[^\w .,:;'()+=-]", lambda byte: b"\\%03o" % ord(byte[0]), raw).decode()
        + '"'
    )


def _prose(text: object) -> str:
    """A sentence for a comment: on one line, with a space inside each `/*`, `*/` and `??`."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return re.sub(r"(?<=/)(?=\*)|(?<=\*)(?=/)|(?<=\?)(?=\?)", " ", " ".join(shown.split()))


def _comment(text: object) -> str:
    """Without the characters that could end a comment, or join its line to the next."""
    return re.sub(r"[^\w .,:;+=<>()%-]", "_", str(text))
