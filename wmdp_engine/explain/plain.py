"""Plain words for a certificate's names and numbers. It loads none of the mathematics."""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Context

from wmdp_engine.trusted.documents.certificate import Assumption, Value

LEAST_PERCENT = 0.001

# Each completes "the assumption that". {} is the variable in the name's brackets.
_ASSUMED = {
    "blind_controller": "the logging controller could not foresee the noise",
    "censoring": "censored records of {} never exceed the true value",
    "distinct_samples": "no rows were copied",
    "drift": "{} drifts no more than declared",
    "equations": "the equations hold",
    "exact_model": "the model is the true system",
    "fixed_sample_size": "the number of samples was not chosen by their values",
    "independent_noise": "the noise variables are independent of each other",
    "independent_of_state": "the noise does not depend on the state",
    "independent_samples": "each sample is independent of the earlier ones",
    "known_law": "{} follows the declared distribution",
    "law_accuracy": "the distribution of {} is computed accurately",
    "lipschitz_constants": "the equations change smoothly enough with the state",
    "lipschitz_cost": "the cost changes with the state no faster than declared",
    "lipschitz_kernel": "the system changes with the state no faster than declared",
    "listed_baseline": "the baseline gives only listed actions",
    "listed_rule": "the rule gives only listed actions",
    "markov_state": "the state holds all that matters of the past",
    "measure_range": "the measure {} stays in its range",
    "no_selection_on_outcome": "the rows were not picked by their outcome",
    "noise_tail": "{} has no more extreme values than declared",
    "parameter_ranges": "the unknowns in the equation of {} lie in their ranges",
    "reference_is_true": "the reference model is the true system",
    "rows_in_order": "the rows are in time order, with no gaps",
    "stationary_noise": "the noise does not change over time",
    "stationary_system": "the system does not change over time",
    "termination": "every run comes to an end",
    "uncapped": "no limit cut the recorded {} short",
    "within_intervals": "each true probability is within its interval",
    "within_uncertainty": "the true system is within the declared uncertainty",
    "zero_mean": "{} has the assumed mean",
}


def assumed(name: str) -> str:
    """An assumption's name, such as `drift[demand]`, as a clause."""
    kind, _, variable = name.removesuffix("]").partition("[")
    clause = _ASSUMED.get(kind, kind.replace("_", " "))
    if variable and "{}" not in clause:
        clause += " (for {})"
    return clause.replace("{}", f"'{variable}'" if variable else "the noise")


def assumption_title(name: str) -> str:
    return capitalized(assumed(name))


def doubts_in_words(assumptions: Iterable[Assumption]) -> str:
    doubts = [assumed(each.name) for each in assumptions if each.status == "doubted"]
    named = ", and that ".join(doubts[:3]) + f", and on {len(doubts) - 3} more" * (len(doubts) > 3)
    return f"The data cast doubt on the assumption{'s' * (len(doubts) > 1)} that {named}."


def at_confidence(claim: str, confidence: float) -> str:
    if confidence < 1:
        return f"With {100 * confidence:.12g}% confidence {claim}"
    return capitalized(claim)


def on_trust(claim: str) -> str:
    return f"If the assumptions hold, then {claim[:1].lower()}{claim[1:]}"


def no_policy_loses(trivial: float) -> str:
    return f"even the worst policy could lose at most {shown(trivial, ROUND_CEILING)}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def shown(number: float, rounding: str, digits: int = 3) -> str:
    """Rounded to the side on which the sentence stays true."""
    rounded = float(Context(digits, rounding).create_decimal_from_float(number))
    return f"{rounded:,.0f}" if 1e3 <= abs(rounded) < 1e15 else f"{rounded:.{max(digits, 6)}g}"


def band_digits(lower: float, upper: float) -> int:
    """Enough digits to show how wide a band is, where seven can."""
    size, width = max(abs(lower), abs(upper)), upper - lower
    if not 1e-5 * size < width < math.inf:
        return 7
    return max(4, 2 + math.ceil(math.log10(size / width)))


def estimate_shown(value: Value) -> str:
    """To the digits that its band needs, or four where the band is only rounding."""
    exact = value.upper - value.lower <= 1e-5 * abs(value.estimate)
    digits = 4 if exact else band_digits(value.lower, value.upper)
    whole = len(f"{abs(value.estimate):.0f}")
    return shown(value.estimate + 0.0, ROUND_HALF_EVEN, max(digits, min(whole, 15)))


def share_shown(part: float, whole: float) -> str | None:
    """As a percentage of the size of `whole`, rounded up to two digits or all before the point."""
    if not abs(whole) > 1e-9 * part:
        return None
    # So that the division's last bit does not turn 10% into 11%.
    percent = max(100 * part / abs(whole), LEAST_PERCENT) * (1 - 1e-14)
    digits = shown(percent, ROUND_CEILING, max(2, len(f"{percent:.0f}")))
    return f"under {digits}%" if percent < LEAST_PERCENT else f"{digits}%"
