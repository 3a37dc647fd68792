"""The three kinds of model."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from wmdp_engine.trusted.conventions import MAX_CONTINUOUS_STATES, MAX_RANGED_ACTIONS, MAX_VARIABLES
from wmdp_engine.trusted.documents.parts import (
    ActionVariable,
    Constants,
    Data,
    Flag,
    Formula,
    Label,
    Name,
    NoiseVariable,
    NonNegative,
    Number,
    StateVariable,
    Strict,
    Text,
    Variable,
)

NO_ACTION = ActionVariable(name="none", values=[0])

Payoffs = list[list[Number | list[Number | None] | None]]
PerState = list[Number] | dict[Text, Number]
PerPair = NonNegative | list[list[NonNegative | None]]


class FiniteKernel(Strict):
    """Transitions and costs, as arrays or as a table."""

    transitions: list[list[list[Number]]] | None = None
    layout: Literal["state-action-next", "action-state-next"] | None = None
    costs: Payoffs | None = None
    """`[state][action]`, or in the shape of `transitions`. Null marks an unavailable action."""
    rewards: Payoffs | None = None
    table: Data | None = None
    """Columns `state, action, next_state, probability`, and `cost` or `reward`. With `lower` and
    `upper`, each true probability lies between them, and `probability` may be left out."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self._exactly_one("transitions", "table")
        if self.table is not None:
            if extra := self._given("layout", "costs", "rewards"):
                raise ValueError(f"a `table` holds the whole model, so remove `{extra[0]}`")
            return self
        if self.layout is None:
            raise ValueError(
                "`transitions` needs a `layout`: 'state-action-next' or 'action-state-next'"
            )
        self._at_most_one("costs", "rewards")
        return self

    def require_payoff(self) -> None:
        if self.table is None:
            self._exactly_one("costs", "rewards")


class Uncertainty(Strict):
    """How far the truth may be from the model: a number, or one for each `[state][action]`."""

    kernel_radius: PerPair = 0.0
    cost_error: PerPair = 0.0


class Finite(FiniteKernel):
    """The model is given."""

    type: Literal["finite"]
    states: list[Label] | None = None
    actions: list[Label] | None = None
    terminal: list[Label] = []
    """The states at which costs stop."""
    final_cost: PerState | None = None
    """Under a horizon: a number for each state, in order or by name. Those left out cost 0."""
    final_reward: PerState | None = None
    coordinates: list[list[Number] | Number] | None = None
    metric: Literal["l1", "l2", "linf"] = "l1"
    distances: list[list[NonNegative]] | None = None
    uncertainty: Uncertainty | None = None
    reference: FiniteKernel | None = None
    """The true model."""

    @model_validator(mode="after")
    def _no_conflict(self) -> Self:
        self._at_most_one("coordinates", "distances")
        self._at_most_one("uncertainty", "reference")
        for field, labels in (("states", self.states), ("actions", self.actions)):
            if labels and len(set(labels)) < len(labels):
                raise ValueError(f"`{field}` lists a name twice; list each once")
        return self

    def require_payoff(self) -> None:
        super().require_payoff()
        if self.reference:
            self.reference.require_payoff()


class _Variables(Strict):
    state: Annotated[list[StateVariable], Field(min_length=1, max_length=MAX_VARIABLES)]
    action: Annotated[list[ActionVariable], Field(max_length=MAX_VARIABLES)] = [NO_ACTION]
    """Leave it out for a plant with no input."""
    allowed: Formula | None = None
    """Which actions a state allows."""
    terminal: Formula | None = None
    """The states at which costs stop."""
    final_cost: Formula | None = None
    """Under a horizon, what the state after the last decision costs."""
    final_reward: Formula | None = None
    constants: Constants = {}
    data: Data | None = None

    @field_validator("action")
    @classmethod
    def _at_least_none(cls, actions: list[ActionVariable]) -> list[ActionVariable]:
        return actions or [NO_ACTION]

    @property
    def declared_names(self) -> list[str]:
        return [variable.name for variable in (*self.state, *self.action)] + list(self.constants)

    @property
    def can_stop(self) -> bool:
        return self.terminal is not None or any(state.outside == "stop" for state in self.state)

    def require_payoff(self) -> None:
        self._exactly_one("cost", "reward")

    def _check_variables(self) -> None:
        self._at_most_one("cost", "reward")
        names = self.declared_names
        for name, uses in Counter(names).items():
            if uses > 1:
                raise ValueError(f"the name '{name}' is declared twice; rename one")
        if clash := {f"next_{variable.name}" for variable in self.state} & set(names):
            raise ValueError(f"the name '{min(clash)}' is kept for a log's next state; rename it")
        if sum(variable.continuous for variable in self.state) > MAX_CONTINUOUS_STATES:
            raise ValueError(f"at most {MAX_CONTINUOUS_STATES} state variables may be continuous")


class Dynamics(_Variables):
    """The equations are given, and the noise is learned."""

    type: Literal["dynamics"]
    noise: Annotated[list[NoiseVariable], Field(max_length=MAX_VARIABLES)] = []
    next: dict[Name, Formula] = {}
    """State name → its next value. A state that is left out keeps its value."""
    cost: Formula | None = None
    reward: Formula | None = None
    independent_noise: Flag = False
    unknowns: Annotated[list[Variable], Field(max_length=32)] = []
    """Parameters that enter `next` linearly, fitted from a transition log."""
    model_error: dict[Name, NonNegative] | list[NonNegative] | NonNegative | None = None
    """For each state variable, how far its true next value may be from `next`, once saturated."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self._check_variables()
        states = {variable.name: variable for variable in self.state}
        if odd := set(self.next) - set(states):
            raise ValueError(f"`next` has '{min(odd)}', which is not a state variable")
        if sum(action.ranged for action in self.action) > MAX_RANGED_ACTIONS:
            raise ValueError(
                f"at most {MAX_RANGED_ACTIONS} actions may take any value; give the others `points`"
            )
        for noise in self.noise:
            if any(name not in states or states[name].continuous for name in noise.givens):
                raise ValueError(f"`given` of '{noise.name}' must name a discrete state variable")
            self._check_series(noise)
        for unknown in self.unknowns:
            if not unknown.continuous:
                raise ValueError(f"unknown '{unknown.name}' needs a continuous `min` and `max`")
        if isinstance(self.model_error, list) and len(self.model_error) != len(states):
            raise ValueError("`model_error` needs one bound for each state variable")
        for name, error in self.model_errors.items():
            if name not in states or (error and states[name].names):
                raise ValueError(f"`model_error` of '{name}' needs a numeric state of that name")
        return self

    def _check_series(self, noise: NoiseVariable) -> None:
        if self.unknowns and (fields := noise._given("drift", "censored")):
            raise ValueError(
                f"`{fields[0]}` of '{noise.name}' does not go with `unknowns`, whose fit needs "
                "noise that is seen whole and has mean 0; remove one"
            )
        if noise.censored in self.declared_names:
            raise ValueError(
                f"`censored` of '{noise.name}' names a variable or a constant; it takes a column "
                "that is 1 where the true value may be higher than the recorded one"
            )

    @property
    def declared_names(self) -> list[str]:
        return super().declared_names + [each.name for each in (*self.noise, *self.unknowns)]

    @property
    def model_errors(self) -> dict[str, float]:
        names, errors = [variable.name for variable in self.state], self.model_error
        if isinstance(errors, list):
            return dict(zip(names, errors, strict=True))
        if isinstance(errors, dict):
            return dict.fromkeys(names, 0.0) | errors
        return dict.fromkeys(names, errors or 0.0)

    @property
    def sampled_noise(self) -> list[NoiseVariable]:
        return [noise for noise in self.noise if noise.distribution is None]


class LoggedCost(Strict):
    """A column of the log, with the range that it can ever take."""

    column: Name
    min: Number
    max: Number

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max:
            raise ValueError("`min` must be below `max`")
        return self


class Lipschitz(Strict):
    """In the state, under the weighted ℓ1 metric."""

    cost: NonNegative
    kernel: NonNegative


class Minorization(Strict):
    constant: Annotated[float, Field(strict=True, gt=0, le=1)]
    smallest_probability: Annotated[float, Field(strict=True, gt=0, le=1)]


class Transitions(_Variables):
    """Only a log is given."""

    type: Literal["transitions"]
    cost: Formula | LoggedCost | None = None
    reward: Formula | LoggedCost | None = None
    lipschitz: Lipschitz | None = None
    minorization: Minorization | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self._check_variables()
        for action in self.action:
            if action.ranged:
                raise ValueError(
                    f"in a log, action '{action.name}' needs `points`, `values` or `integer`"
                )
        for state in self.state:
            if state.outside == "wrap":
                raise ValueError(f"'{state.name}' can `wrap` only in a `dynamics` model")
        if self.lipschitz is None and any(variable.continuous for variable in self.state):
            raise ValueError(
                'a log of continuous states needs `lipschitz`: {"cost": K_c, "kernel": K_T}'
            )
        return self
