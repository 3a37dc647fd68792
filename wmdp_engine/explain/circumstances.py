"""What a recommendation needs to know beyond the certificate's own fields."""

from dataclasses import dataclass, field

from wmdp_engine.explain.mixing import Unmixed
from wmdp_engine.trusted.documents.certificate import Certificate
from wmdp_engine.trusted.documents.models import NO_ACTION, Dynamics, Finite
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import LOWER, UPPER


@dataclass(frozen=True)
class Circumstances:
    """The defaults are for a stored certificate, whose problem is not at hand."""

    supplied: bool
    """The policy came with the problem."""
    gridded: bool
    """Cells or bins add to the bound, and more rows would not make them finer."""
    target_loss: float | None = None
    target_share: float | None = None
    overflows: dict[str, float] = field(default_factory=dict)
    """How often each state with no stated `outside` goes beyond its range."""
    declared_errors: tuple[str, ...] = ()
    """The fields by which the problem says that its own model is off."""
    hidden_noise: bool = False
    """Some noise drifts or is censored, which more rows do not undo."""
    own_cells: bool = False
    policy_cells: bool = False
    """The grid is that of a supplied table or certificate, so a target would not refine it."""
    rounding: float = 0.0
    """How wide rounding alone can make the value's range."""
    has_start: bool = True
    has_input: bool = True
    unmixed: Unmixed | None = None
    """Why the average criterion does not fit the model."""

    @classmethod
    def of_stored(cls, certificate: Certificate) -> "Circumstances":
        return cls(
            supplied=certificate.learned_value is not None,
            gridded=grid_share(certificate) is not None,
            declared_errors=_assumed_errors(certificate),
        )

    @classmethod
    def of(
        cls,
        certificate: Certificate,
        problem: Problem,
        overflows: dict[str, float],
        rounding: float,
        unmixed: Unmixed | None,
    ) -> "Circumstances":
        model = problem.model
        states = [] if isinstance(model, Finite) else [s for s in model.state if s.continuous]
        own_cells = any(state.cells for state in states)
        noises = model.noise if isinstance(model, Dynamics) else []
        given = {
            **dict.fromkeys(_assumed_errors(certificate), True),
            "model_error": isinstance(model, Dynamics) and any(model.model_errors.values()),
            "radius": any(noise.radius for noise in noises),
        }
        return cls(
            supplied=problem.policy is not None,
            gridded=bool(states) and (isinstance(model, Dynamics) or own_cells),
            target_loss=problem.target_loss,
            target_share=problem.target_relative_loss,
            overflows=overflows,
            declared_errors=tuple(name for name, stated in given.items() if stated),
            hidden_noise=any(noise.drift or noise.censored for noise in noises),
            own_cells=own_cells,
            policy_cells=bool(problem.policy and not problem.policy.rule and not own_cells),
            rounding=rounding,
            has_start=bool(problem.start),
            has_input=has_input(problem),
            unmixed=unmixed,
        )


def _assumed_errors(certificate: Certificate) -> tuple[str, ...]:
    """The fields, or columns, by which a finite model says that it is off."""
    fields = {
        "within_uncertainty": ("uncertainty",),
        "reference_is_true": ("reference",),
        "within_intervals": (LOWER, UPPER),
    }
    return tuple(name for each in certificate.assumptions for name in fields.get(each.name, ()))


def has_input(problem: Problem) -> bool:
    return isinstance(problem.model, Finite) or problem.model.action != [NO_ACTION]


def grid_share(certificate: Certificate) -> float | None:
    """An estimate of how much of the bracket is the grid's."""
    for bound in certificate.bounds:
        if bound.loss_bound and isinstance(part := bound.terms.get("grid_part"), int | float):
            return part / bound.loss_bound
    return None
