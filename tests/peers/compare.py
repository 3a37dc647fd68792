"""Imported models against the tools that wrote them, over HTTP.

`make test` leaves these out, because the tools are large. From the project's root:

    uv run --isolated --with-requirements tests/peers/requirements.txt \\
        pytest -s tests/peers/compare.py
"""

import json
from importlib.resources import files

import gymnasium
import h5py
import mdptoolbox.example
import mdptoolbox.mdp
import numpy as np
import pytest
import quantecon
import stormpy
import stormpy.io

from service.client import Client
from tests.service.harness import PLAIN, new_site
from wmdp_engine.formats import importers


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with new_site(tmp_path_factory.mktemp("site"), "sqlite", PLAIN) as site:
        yield site


@pytest.fixture(scope="module")
def client(site):
    with Client(str(site.serve().base_url)) as client:
        yield client


@pytest.fixture
def imported(site, tmp_path):
    """Runs `wmdp import`, and gives the problem's path."""

    def run(*arguments):
        result = site.command("import", *arguments, "-o", tmp_path / "problem.json")
        assert result.returncode == 0, result.stderr
        return tmp_path / "problem.json"

    return run


def decisions(client, problem, size):
    return client.actions(client.certify(problem).id, [{"state": s} for s in range(size)])


def values(client, problem, size):
    return np.array([decision.value.estimate for decision in decisions(client, problem, size)])


def assert_close(ours, theirs):
    error = np.abs(ours - np.asarray(theirs)).max()
    print(f" {len(ours)} states, largest difference {error:.1e}")
    assert error <= 2e-6 * max(1, np.abs(theirs).max())


@pytest.mark.parametrize(
    "name", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"]
)
def test_gymnasium(client, imported, name):
    """Gymnasium has no solver, so its table is solved here as its `step` reads it."""
    table = gymnasium.make(name).unwrapped.P
    optimum = [0.0] * len(table)
    for _ in range(500):
        optimum = [
            max(
                sum(p * (reward + 0.95 * optimum[to] * (not ends)) for p, to, reward, ends in steps)
                for steps in table[state].values()
            )
            for state in range(len(table))
        ]
    problem = imported("gymnasium", name, "--discount", 0.95)
    assert_close(values(client, problem, len(table)), optimum)


def test_taxi_s_own_simulator_earns_the_certified_values(client):
    taxi = gymnasium.make("Taxi-v4")
    found = decisions(client, importers.from_gymnasium(taxi).problem(0.95), 500)
    for seed in range(50):
        start, _ = taxi.reset(seed=seed)
        state, earned, weight, ended = start, 0, 1, False
        while not ended:
            state, reward, ended, truncated, _ = taxi.step(found[state].action["action"])
            earned, weight = earned + weight * reward, weight * 0.95
            assert not truncated
        assert earned == pytest.approx(found[start].value.estimate, abs=1e-5)


@pytest.mark.parametrize("form", [{}, {"sa_pair": True}, {"sparse": True}])
def test_quantecon(client, form):
    model = quantecon.markov.random_discrete_dp(200, 5, 0.97, k=8, random_state=0, **form)
    problem = importers.from_quantecon(model).problem()
    assert_close(values(client, problem, 200), model.solve("policy_iteration").v)


def test_pymdptoolbox(client, imported, tmp_path):
    transitions, rewards = mdptoolbox.example.forest(30)
    solver = mdptoolbox.mdp.PolicyIteration(transitions, rewards, 0.96)
    solver.run()
    np.savez(tmp_path / "forest.npz", P=transitions, R=rewards, discount=0.96)
    assert_close(values(client, imported("mdptoolbox", tmp_path / "forest.npz"), 30), solver.V)


def test_icu_sepsis(client, imported):
    path = files("icu_sepsis") / "envs/assets/dynamics.npz"
    arrays = "--array", "Q=tx_mat", "--array", "R=r_mat"
    problem = imported("quantecon", path, *arrays, "--criterion", "total")
    survival = np.load(path)["d_0"] @ values(client, problem, 716)
    print(f" survival {survival:.7f}")
    assert round(survival, 5) == 0.87514


@pytest.mark.parametrize(
    ("program", "formula", "arguments"),
    [
        ("coin2-2", 'Rmin=? [F "finished"]', "--minimize --until finished"),
        ("coin2-2", 'Rmax=? [F "finished"]', "--maximize --until finished"),
        ("two_dice", 'Pmax=? [F "seven"]', "--maximize --reach seven"),
        ("csma2-2", 'Rmin=? [F "all_delivered"]', "--minimize --until all_delivered"),
        ("maze_2", "Rmax=? [Cdiscount=0.9]", "--maximize --discount 0.9"),
    ],
)
def test_storm(client, imported, tmp_path, program, formula, arguments):
    program = stormpy.parse_prism_program(
        str(files("stormpy") / f"examples/files/mdp/{program}.nm")
    )
    model = stormpy.build_model(program, options=stormpy.BuilderOptions(build_full=True))
    stormpy.io.export_to_drn(model, tmp_path / "model.drn")
    (query,) = stormpy.parse_properties(formula, program)
    theirs = stormpy.model_checking(model, query).get_finite_value_vector()
    problem = imported("drn", tmp_path / "model.drn", *arguments.split())
    assert_close(values(client, problem, model.nr_states), theirs)


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ('Pmax=? [F "goal"]', "--maximize --reach goal"),
        ('Pmin=? [F "goal"]', "--minimize --reach goal"),
        ('Pmax=? [F<=6 "goal"]', "--maximize --reach goal --steps 6"),
        ('Rmin=? [F "over"]', "--minimize --until over"),
        ('Rmax=? [F "over"]', "--maximize --until over"),
    ],
)
def test_storm_s_intervals(client, imported, tmp_path, formula, arguments):
    (tmp_path / "walk.nm").write_text("""mdp
        module walk
            x: [0..9] init 4;
            [step] x>0 & x<9 -> [0.5,0.7]:(x'=x+1) + [0.2,0.4]:(x'=x-1) + [0.05,0.2]:true;
            [leap] x>0 & x<8 -> [0.6,0.95]:(x'=x+2) + [0.05,0.4]:(x'=0);
            [] x=0 | x=9 -> true;
        endmodule
        label "goal" = x=9;
        label "over" = x=0 | x=9;
        rewards true: 1; [leap] true: 2; endrewards""")
    program = stormpy.parse_prism_program(str(tmp_path / "walk.nm"))
    options = stormpy.BuilderOptions(build_full=True)
    model = stormpy.build_model[stormpy.Interval](program, options=options)
    stormpy.io.export_to_drn(model, tmp_path / "model.drn")
    (query,) = stormpy.parse_properties(formula, program)
    modes = stormpy.UncertaintyResolutionMode
    theirs = [
        stormpy.model_checking(model, query, uncertainty_resolution_mode=mode).get_value(0)
        for mode in (modes.MINIMIZE, modes.MAXIMIZE)
    ]
    value = client.certify(imported("storm", tmp_path / "model.drn", *arguments.split())).value
    print(f" {value}, Storm {theirs}")
    assert [value.lower, value.upper] == pytest.approx(list(map(float, theirs)), rel=1e-4)


def test_storm_s_explicit_files(client, imported):
    folder = files("stormpy") / "examples/files"
    tra, lab = folder / "tra/two_dice.tra", folder / "lab/two_dice.lab"
    state, trans = (folder / f"rew/two_dice.flip.{kind}.rew" for kind in ("state", "trans"))
    model = stormpy.build_model_from_explicit(
        tra, lab, state_rewards=state, transition_rewards=trans
    )
    (query,) = stormpy.parse_properties('Rmin=? [F "done"]')
    theirs = stormpy.model_checking(model, query).get_finite_value_vector()
    problem = imported("storm", tra, lab, state, trans, "--minimize", "--until", "done")
    assert_close(values(client, problem, model.nr_states), theirs)


def test_an_hdf5_log_of_gymnasium_s_simulator(client, imported, tmp_path):
    lake, steps = gymnasium.make("FrozenLake-v1", max_episode_steps=20), []
    lake.action_space.seed(0)
    state, _ = lake.reset(seed=0)
    for _ in range(200_000):
        action = lake.action_space.sample()
        after, reward, ended, truncated, _ = lake.step(action)
        steps.append((state, action, reward, ended, truncated))
        state = lake.reset()[0] if ended or truncated else after
    names = "observations", "actions", "rewards", "terminals", "timeouts"
    with h5py.File(tmp_path / "log.hdf5", "w") as file:
        file.update(zip(names, map(np.array, zip(*steps, strict=True)), strict=True))
    path = imported("d4rl", tmp_path / "log.hdf5", "--discount", 0.9)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sample_advice": False}))
    band = client.certify(path).value
    truth = values(client, importers.from_gymnasium(lake).problem(0.9), 1)[0]
    print(f" {band}, truth {truth:.4f}")
    assert band.lower <= truth <= band.upper
    assert band.estimate == pytest.approx(truth, abs=0.02)
