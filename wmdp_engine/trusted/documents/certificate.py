"""What the engine answers: certificates, plans and decisions."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT = 2

Scalar = int | float | str
Verdict = Literal["certified", "doubted", "uninformative"]
NextStep = Literal["revise_model", "replace_policy", "use", "gather_data", "refine"]
Method = Literal["exact", "paired", "bracket", "measured", "regular", "trivial"]


class Answer(BaseModel):
    model_config = ConfigDict(
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Value(Answer):
    """In the user's own sign. `lower` and `upper` hold the true optimum and the policy's value."""

    estimate: float
    lower: float
    upper: float


class Bound(Answer):
    method: Method
    loss_bound: float | None
    reason: str | None = None
    """Why the method does not apply."""
    terms: dict[str, int | float | str | None] = {}
    """For people; its contents may change."""


class Assumption(Answer):
    name: str
    status: Literal["proved", "declared", "doubted"]
    detail: str
    remedy: str | None = None
    patch: dict[str, Any] | None = None
    """A merge patch of the problem (RFC 7396) that answers the doubt. It is a further look."""


class CurvePoint(Answer):
    samples: int
    loss_bound: float


class Allocation(Answer):
    """How often to sample one action in one cell."""

    state: dict[str, Scalar]
    """The state, or the centre of its cell."""
    action: dict[str, Scalar]
    samples: int
    visits: int = 0
    """How often the present data hold this pair."""


class SampleSize(Answer):
    kind: Literal["estimate", "guarantee"]
    current: int
    recommended: int | None
    target_loss: float
    floor: float
    """The part of the bound that no amount of data removes."""
    curve: list[CurvePoint] = []
    allocation: list[Allocation] = []
    cells: dict[str, int] | None = None
    """In a plan for a log: the cells of each continuous state variable."""
    draws_per_pair: int | None = None
    """In a plan for a log: the draws for each cell and action."""
    reason: str | None = None
    """Why nothing is recommended."""
    detail: str | None = None


class Pair(Answer):
    state: dict[str, Scalar]
    action: dict[str, Scalar]


class Comparison(Answer):
    """The model against its `reference`."""

    kernel_distance: float
    cost_error: float
    worst_pair: Pair
    exact_loss: float
    invariant_distance: float | None
    """Between the two models' invariant laws under the policy."""
    invariant_distance_bound: float | None
    reason: str | None = None
    """Why one of the last two is null."""


class FittedParameter(Answer):
    name: str
    equation: str
    """The state variable whose equation it was fitted in."""
    estimate: float
    lower: float
    upper: float


class Measured(Answer):
    """A measure's mean for one step under the certified policy.

    The interval holds at every start state or, with `start_weights`, for their mean.
    """

    name: str
    estimate: float
    lower: float
    upper: float
    at_most: float | None = None
    at_least: float | None = None
    limit: Literal["met", "missed", "undecided"] | None = None
    """Whether the policy provably keeps to that limit, provably breaks it, or neither."""


class Limits(Answer):
    """All the limits together. Unless they are `met`, the verdict is not `certified`."""

    status: Literal["met", "missed", "undecided", "infeasible"]
    """`missed` is said of this policy, and `infeasible` of every policy. Both are proved."""
    detail: str
    samples_needed: int | None = None
    """An estimate of how many samples in all would show that the limits are met."""
    prices: dict[str, float] = {}
    """An estimate of what each limit, eased by one unit of its measure, would save in a step."""


class Improvement(Answer):
    """What the certified policy saves on the baseline. It is positive where that is better.

    The interval holds at every start state or, with `start_weights`, for their mean.
    """

    estimate: float
    lower: float
    upper: float


class Replay(Answer):
    """Means for one step on the held-out rows, in the user's sign. They are estimates.

    Under the probability criterion, they are shares of the runs that the rows hold.
    """

    rows: int
    mean: float
    baseline_mean: float | None = None
    measures: dict[str, float] = {}
    baseline_measures: dict[str, float] = {}
    saving: float | None = None
    """The difference of the two means. It is positive where the certified policy did better."""
    standard_error: float | None = None
    """Of `saving`, allowing for neighbouring rows that go together. Null on very few rows."""
    share_better: float | None = None
    share_worse: float | None = None
    """The shares of the rows in which the certified policy did better, and worse."""
    first: str | None = None
    last: str | None = None
    """The dates or times of the first and the last row, if the data have them."""


class Tolerance(Answer):
    """An estimate of the bound, had this noise been declared with this drift."""

    noise: str
    drift: float
    loss_bound: float


class DataUse(Answer):
    dataset: str
    """The SHA-256 of the file, or of the inline columns."""
    rows_used: int


class Revocation(Answer):
    reason: str
    revoked_at: str
    revoked_by: str | None = None


class Erasure(Answer):
    reason: str
    erased_at: str
    erased_by: str | None = None


class Recommendation(Answer):
    """What to do about a certificate. Programs read `action`; the wording may change."""

    action: NextStep
    text: str
    """The three parts below, as one paragraph."""
    policy: str = ""
    """What the policy is."""
    cost: str = ""
    """What it may cost."""
    next_step: str = ""
    """What to do next, and why."""


class Certificate(Answer):
    recommendation: Recommendation | None = None
    """Null in a certificate of format 1, which was signed without one."""
    id: str
    format: int = FORMAT
    issued_at: str
    engine_version: str
    name: str | None = None
    labels: dict[str, str] = {}
    series: str | None = None
    submitted_by: str | None = None
    problem_digest: str
    policy_digest: str
    data: list[DataUse] = []
    verdict: Verdict
    target: Literal["met", "missed", "undecided"] | None
    confidence: float
    revocation: Revocation | None = None
    erasure: Erasure | None = None
    """Given once its data are erased. It and `revocation` are outside the signature."""
    loss_bound: float
    optimal: bool = False
    """The bound is 0, up to rounding. Format 1 says so only in its summary."""
    relative_loss_bound: float | None
    loss_lower_bound: float
    loss_unit: str
    method: Method
    summary: str
    value: Value
    learned_value: Value | None = None
    """Beside a supplied policy: the learned policy's value at the same state."""
    measures: list[Measured] = []
    limits: Limits | None = None
    """Given if a measure has a limit. The loss is then against the policies that meet them all."""
    improvement: Improvement | None = None
    backtest: Replay | None = None
    bounds: list[Bound]
    alpha_shares: dict[str, float] = {}
    """The probability of error that each statistical statement spends."""
    assumptions: list[Assumption]
    parameters: list[FittedParameter] = []
    sample_size: SampleSize | None = None
    tolerance: list[Tolerance] = []
    comparison: Comparison | None = None
    warnings: list[str] = []


class Decision(Answer):
    action: dict[str, Scalar]
    value: Value | None
    loss_bound: float | None
    clipped: bool = False
    """The state lay outside the model, so nothing is guaranteed."""


class Check(Answer):
    """One line of a verification's checklist."""

    name: str
    passed: bool
    detail: str
