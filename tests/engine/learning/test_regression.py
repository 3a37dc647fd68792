import numpy as np
import pytest

from tests.engine.pipeline import changed, refusal, status_of, verified
from tests.engine.truth import Heater, assert_holds
from wmdp_engine import certify
from wmdp_engine.choosing.learn import learn
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.inputs import read_inputs
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.models.build import fits_in


def fit_of(document):
    problem = parse_problem(document)
    tables = read_inputs(problem, LocalSources()).tables
    recipe, model = learn(problem, tables)
    return fits_in(model)["x"], recipe, tables["model.data"].columns


@pytest.mark.parametrize("discount", [0.8, None])
def test_a_fitted_model_holds_on_the_true_plant(discount):
    plant = Heater(discount)
    result = verified(plant.fitted(np.random.default_rng(0), 5000))
    optimum, achieved, cells = plant.truth(result.policy)
    assert_holds(result, optimum, achieved, 0.003, cells)
    assert result.certificate.verdict == "certified"
    for parameter, true in zip(result.certificate.parameters, (0.7, 1), strict=True):
        assert true - 0.2 < parameter.lower < true < parameter.upper < true + 0.2


@pytest.mark.parametrize("error", [0, 0.01])
def test_the_radius_matches_its_formula_and_each_residual_holds_its_noise(error):
    document = changed(Heater().fitted(np.random.default_rng(1), 300), model_error=error)
    fit, recipe, columns = fit_of(document)
    ridge, risk = recipe.ridge["x"], recipe.shares["the parameters of x"]
    phi = np.c_[0.5 * columns["x"], columns["u"]]
    gram = ridge * np.eye(2) + phi.T @ phi
    volume = np.linalg.slogdet(gram)[1] - 2 * np.log(ridge)
    radius = (
        0.5 * np.sqrt(2 * np.log(1 / risk) + volume) + np.sqrt(2 * ridge) + error * np.sqrt(300)
    )
    eta = radius * np.sqrt((phi @ np.linalg.inv(gram) * phi).sum(axis=1)) + error
    low, high = fit.residuals
    assert (high - low) / 2 == pytest.approx(eta, rel=1e-6, abs=1e-9)
    noise = columns["next_x"] - 0.7 * columns["x"] - columns["u"]
    assert ((low <= noise) & (noise <= high)).all()


def test_an_estimate_is_not_clipped_to_a_wrong_range_which_is_doubted():
    unknowns = [{"name": "a", "min": 0, "max": 0.3}, {"name": "b", "min": 0, "max": 2}]
    result = certify(changed(Heater().fitted(np.random.default_rng(0), 5000), unknowns=unknowns))
    assert result.certificate.parameters[0].estimate == pytest.approx(0.7, abs=0.03)
    assert status_of(result, "parameter_ranges[x]") == "doubted"


def test_a_users_own_estimate_works_through_model_error():
    plant = Heater()
    data = plant.run(np.random.default_rng(0), 3000)
    result = verified(
        plant.problem(100, next={"x": "0.72 * x + u + w"}, model_error={"x": 0.04}, data=data)
    )
    optimum, achieved, cells = plant.truth(result.policy)
    assert_holds(result, optimum, achieved, 0.003, cells)


def test_logged_actions_need_not_be_listed():
    document = Heater().fitted(np.random.default_rng(0), 500)
    result = certify(changed(document, action=[{"name": "u", "values": [-0.3, 0.3]}]))
    assert result.certificate.parameters[1].estimate == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            {"data": {"columns": {"x": [0, 1, 2], "u": [0, 0, 0]}}},
            "row 2: the next 'x' is 2, at the end",
        ),
        ({"next": {"x": "a * b * x + w"}}, "linear in the unknowns"),
        ({"next": {"x": "a * x + b * u * w"}}, "linear in the unknowns"),
        ({"next": {"x": "a * x + w"}}, "no equation in `next` uses 'b'"),
        ({"noise": [{"name": "w"}]}, "must have mean 0"),
        ({"noise": [{"name": "w", "min": 0, "max": 1}]}, "must have mean 0"),
        ({"noise": [{"name": "w", "min": -0.1, "max": 0.1}]}, "widen the range of 'w'"),
    ],
)
def test_a_log_that_cannot_be_fitted_is_refused(model, words):
    assert words in refusal(changed(Heater().fitted(np.random.default_rng(0), 500), **model))


def test_a_radius_lets_the_noise_shift_the_fit():
    ahead = 1 + 0.3 + np.random.default_rng(0).uniform(-0.5, 0.5, 5000)
    noise = {"name": "w", "min": -1, "max": 1, "radius": 0.3}
    noise["distribution"] = {"name": "uniform", "loc": -0.5, "scale": 1}
    model = {"unknowns": [{"name": "b", "min": 0, "max": 2}], "next": {"x": "b + w"}}
    problem = Heater().problem(
        4, noise=[noise], data={"columns": {"next_x": ahead.tolist()}}, **model
    )
    (parameter,) = verified(problem).certificate.parameters
    assert parameter.lower <= 1 <= parameter.upper
