"""Acts on a policy's words, as a reader who has no table would. It shares no code with them."""

import itertools
import math
import re

N = r"-?\d(?:[\d,]*\d)?(?:\.\d+)?(?:e[-+]\d+)?"
VERB = r"(?:order|choose action|choose|set \w+ to)"
DAYS = "(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"


def number(text):
    return float(text.replace(",", ""))


def value_of(text):
    if text == "nothing":
        return 0
    return text.strip("'") if re.fullmatch(rf"'.*'|{DAYS}", text) else number(text)


def is_in(x, text):
    text = text.replace("about ", "")
    if " but " in text:
        return all(is_in(x, part) for part in text.split(" but "))
    for pattern, test in (
        (rf"({N}) or less|at most ({N})", lambda a: x <= a),
        (rf"({N}) or more|at least ({N})", lambda a: x >= a),
        (rf"below ({N})", lambda a: x < a),
        (rf"above ({N})", lambda a: x > a),
        (rf"({N}) to ({N})|between ({N}) and ({N})", lambda a, b: a <= x <= b),
    ):
        if found := re.fullmatch(pattern, text):
            return test(*(number(each) for each in found.groups() if each))
    if text.startswith("anything"):
        return True
    listed = re.split(", | or ", re.sub(r" or one of [\d,]+ others", "", text))
    return x in map(value_of, listed)


def holds(when, state):
    parts = re.split(r"(?:, | and )(?=[a-z]\w* is )", when.removeprefix("otherwise, "))
    for names, text in (part.split(" is ", 1) for part in parts):
        terms = [state[name] for name in names.split(" + ")]
        if not is_in(sum(terms) if len(terms) > 1 else terms[0], text):
            return False
    return True


def follow(text, state, largest=math.inf):
    """The least and the greatest action that an instruction admits, or a set of names."""

    def again(rest):
        return follow(rest, state, largest)

    if m := re.fullmatch(r"(.*?)\. As (?:an exception|exceptions), (.*)", text):
        cases = (re.fullmatch(rf"when (.*), ({VERB} .*)", each) for each in m[2].split("; "))
        return again(next((case[2] for case in cases if holds(case[1], state)), m[1]))
    if m := re.fullmatch(rf"(.*), to within ({N})", text):
        low, high = again(m[1])
        return low - number(m[2]), high + number(m[2])
    if m := re.fullmatch(r"when (.*?), ((?:order|set) .*); otherwise (.*)", text):
        counted = state | {"counted": m[1].split(" is ")[0]}
        return follow(m[2] if holds(m[1], state) else m[3], counted, largest)
    if m := re.fullmatch(r"always (.*)|(.*), depending on .*|(.*); \S+ in \d+% of the cells", text):
        return again(m[1] or m[2] or m[3])
    if text == "never order":
        return 0, 0
    if m := re.fullmatch(rf"({VERB}) (\S+ when (\w+) is .*)", text):
        for part in re.split(r", (?:and )?(?=otherwise|\S+ when it is)", m[2]):
            action, _, where = part.removeprefix("otherwise ").partition(" when ")
            if not where or is_in(state[m[3]], where.split(" is ", 1)[1]):
                return again(f"{m[1]} {action}")
        raise AssertionError(f"{text!r} says nothing of {state}")
    return _level(text, state, largest) or _amount(re.sub(f"^{VERB} ", "", text), state)


def _level(text, state, largest):
    if m := re.match(rf"order up to (?:about )?({N})", text):
        counted = re.search(r"counting (\w+(?: \+ \w+)*)", text)
        level, names = m[1], counted[1] if counted else state.get("counted", "stock")
    elif m := re.match(rf"set \w+ so that (.*) \+ \w+ is (?:about )?({N})", text):
        level, names = m[2], m[1]
    elif m := re.match(rf"{VERB} (?:about )?({N}) minus \(?(\w+(?: \+ \w+)*)", text):
        level, names = m[1], m[2]
    else:
        return None
    amount = max(number(level) - sum(state[name] for name in names.split(" + ")), 0)
    if pack := re.search(rf"multiples? of ({N})", text):
        amount = math.ceil(round(amount / number(pack[1]), 9)) * number(pack[1])
    if cap := re.search(rf"at most ({N}) at a time", text):
        amount = min(amount, number(cap[1]))
    if "no more than is allowed" in text:
        amount = min(amount, largest)
    return amount, amount


def _amount(text, state):
    if text.startswith("'"):
        return set(re.findall("'(.*?)'", text))
    if m := re.fullmatch(rf"between ({N}) and ({N})|({N}|nothing) or ({N}|nothing)", text):
        return tuple(value_of(each) for each in m.groups() if each)
    formula, _, limits = re.sub("^(about|roughly) ", "", text).partition(", ")
    formula = re.sub(
        rf"\((\w+) ([-+]) ({N})\)", lambda m: repr(state[m[1]] + number(m[2] + m[3])), formula
    )
    total = 0
    for term in formula.replace(" - ", " + -").split(" + "):
        sign, factors = (-1 if term[0] == "-" else 1), term.removeprefix("-").split(" × ")
        total += sign * math.prod(state[f] if f in state else value_of(f) for f in factors)
    if floor := re.search(rf"(?:between|at least) ({N})", limits):
        total = max(total, number(floor[1]))
    if ceiling := re.search(rf"(?:and|at most) ({N})", limits):
        total = min(total, number(ceiling[1]))
    return total, total


def admits(said, action):
    return action in said if isinstance(said, set) else said[0] - 1e-9 <= action <= said[1] + 1e-9


def instruction(headline):
    """Its first sentence, with any exceptions."""
    first = re.split(r"\. (?!As (?:an )?exception)", headline)[0].removesuffix(".")
    return first[0].lower() + first[1:]


def states_of(policy, shares=(0.11, 0.5, 0.89)):
    """Each listed state, and points across each cell. An edge may be rounded by a tenth."""
    points = [
        axis.get("values")
        or [a + s * (b - a) for a, b in itertools.pairwise(axis["edges"]) for s in shares]
        for axis in policy.axes
    ]
    names = [axis["name"] for axis in policy.axes]
    return [dict(zip(names, each, strict=True)) for each in itertools.product(*points)]
