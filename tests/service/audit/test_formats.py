"""What a bundle's format fixes, and what today's tuning cannot touch."""

import pkgutil
from importlib import import_module

import pytest
from pydantic import BaseModel

import wmdp_engine
from tests.service.audit.forgery import GOLDEN, Forgery
from tests.service.audit.make_golden import ALL_NAMES
from wmdp_engine.trusted.verify import verify

# The numbers that define a format or bound a rounding error; all others are tuning.
FIXED_MODULES = ("conventions", "rounding", "formats", "noise.accuracy")
FIXED_NAMES = {"FORMAT", "POLICY_FORMAT"}
# Between them, they reach each limit and ladder of the recipe's resolution.
SENSITIVE = [
    "example_two_rooms",
    "noise_700_values",
    "finite_successor_costs",
    "known_truncated_with_unknowns",
    "known_discrete_radius",
    "boxes_merged",
    "finite_no_metric",
    "finite_l2",
    "finite_linf",
    "paired_many_outcomes",
    "expressions_smooth",
    "paired_wide_steps",
    "finite_reference_transport",
    "log_on_the_ladder",
]


def checklist(forgery):
    return verify(forgery.certificate, forgery.files)


def halved(value):
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: halved(each) for name, each in value})
    if isinstance(value, dict):
        return {key: halved(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(halved, value))
    return {int: lambda n: max(n // 2, 1), float: lambda x: x / 2}.get(type(value), lambda x: x)(
        value
    )


@pytest.fixture
def halve_all_tuning(monkeypatch):
    def halve():
        fixed = [import_module(f"wmdp_engine.trusted.{name}") for name in FIXED_MODULES]
        kept = FIXED_NAMES.union(*map(vars, fixed))
        found = pkgutil.walk_packages(wmdp_engine.__path__, "wmdp_engine.")
        for module in [import_module(each.name) for each in found]:
            for name, value in vars(module).copy().items():
                if name.isupper() and name not in kept and name not in ("_FUNCTIONS", "PARTS"):
                    monkeypatch.setattr(module, name, halved(value))

    return halve


def test_halving_every_tuning_constant_changes_no_verification(halve_all_tuning):
    assert set(SENSITIVE) <= set(ALL_NAMES)
    bundles = [*map(Forgery.of_golden, SENSITIVE), Forgery.of_problem("continuous_joint_noise")]
    before = list(map(checklist, bundles))
    assert all(check.passed for checks in before for check in checks)
    halve_all_tuning()
    assert wmdp_engine.choosing.recipes.RESOLUTION.few_values == 512
    assert list(map(checklist, bundles)) == before


@pytest.mark.parametrize(
    ("name", "fault"),
    [("twins", "neighbouring values"), ("levy_stable", "inexact law"), ("narrow", "lost slope")],
)
def test_a_refuted_bundle_opens_and_fails_with_its_faults_name(name, fault):
    failed = Forgery.of_bundle((GOLDEN / f"refuted/{name}.zip").read_bytes()).is_rejected()
    assert failed.name in ("bounds", "states") and fault in failed.detail


def test_verify_says_how_a_model_error_was_read():
    old = Forgery.of_golden("model_error_at_range_end")
    assert "before the state saturates" in checklist(old)[1].detail
    assert (
        "after the state saturates"
        in checklist(Forgery.of_problem("continuous_model_error"))[1].detail
    )


def test_an_old_reading_cannot_pass_for_the_new_one():
    forgery = Forgery.of_golden("model_error_at_range_end")
    resolution = wmdp_engine.trusted.formats.FORMAT_1_RESOLUTION
    forgery.certificate["format"] = 2
    forgery.document("recipe", lambda recipe: recipe.update(resolution=resolution))
    del forgery.files["witness/estimate.npy"]
    assert forgery.is_rejected().name == "bounds"
