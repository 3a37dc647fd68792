import json
from pathlib import Path

import numpy as np
import pytest

from tests.engine.formats.importers.test_checkers import BESIDE, DRN, SINK, TRA
from tests.engine.formats.importers.truth import KERNEL, REWARDS, VALUES


@pytest.fixture
def sources(wmdp):
    np.savez("qe.npz", R=REWARDS, kernel=KERNEL, beta=0.9)
    np.savez("toolbox.npz", P=KERNEL.transpose(1, 0, 2), R=REWARDS)
    texts = {
        "P.json": '{"0": {"0": [[0.5, 0, 1, false], [0.5, 0, 3, true]]}}',
        "craam.csv": "idstatefrom,idaction,idstateto,probability,reward\n0,0,0,1,2\n",
        "costly.csv": "idstatefrom,idaction,idstateto,probability,reward,cost\n0,0,0,1,2,1\n",
        "m.nm": "mdp\nmodule m endmodule\n",
        "m.drn": DRN,
        "sink.drn": SINK,
        "beyond.drn": SINK.replace("2 : 1/4", "1 : 1/4"),
        "m.tra": TRA,
    }
    for name, text in (texts | BESIDE).items():
        Path(name).write_text(text)


def value_at(wmdp, state):
    problem = json.loads(Path("problem.json").read_text())
    Path("problem.json").write_text(json.dumps(problem | {"start": [{"state": state}]}))
    return json.loads(wmdp("certify problem.json --json").out)["value"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("quantecon qe.npz --array Q=kernel", VALUES[0]),
        ("mdptoolbox toolbox.npz --discount 0.9", VALUES[0]),
        ("mdptoolbox toolbox.npz --criterion average", 3),
        ("gymnasium P.json --criterion total", 4),
        ("craam craam.csv --discount 0.5", 4),
        ("craam costly.csv --discount 0.5 --ignore cost", 4),
        ("drn m.drn --minimize --reward time --until done", 3),
        ("storm m.drn --minimize --reward time --until done", 3),
        ("storm m.tra --minimize --reward 1 --until done", 3),
        ("drn m.drn --maximize --reach fell", 0.5),
        ("drn m.drn --maximize --reach fell --steps 2", 0.375),
        ("drn m.drn --maximize --reach fell --discount 0.5", 1 / 6),
        ("drn m.drn --minimize --avoid fell", 0.5),
        ("drn sink.drn --minimize --reward time --until done", 4),
        ("drn beyond.drn --maximize --reward steps --until done", 2),
        ("gymnasium P.json --steps 2", 3),
        ("prism m.tra --maximize --until done", 4),
        ("prism m.lab m.tra m.trew --maximize --until done", 3),
    ],
)
def test_an_imported_model_is_certified_at_its_known_value(wmdp, sources, arguments, expected):
    wmdp(f"import {arguments}")
    assert value_at(wmdp, 0)["estimate"] == pytest.approx(expected, abs=1e-5)


def test_an_imported_log_brackets_the_value_of_its_source(wmdp):
    random = np.random.default_rng(0)
    actions = random.integers(2, size=20_000)
    # Action 0 earns 1 and ends with probability 1/2. Action 1 earns 1/2 and ends.
    ends = (actions == 1) | (random.random(actions.size) < 0.5)
    log = {"actions": actions, "rewards": 1 - actions / 2, "terminals": ends}
    np.savez("log.npz", observations=np.zeros(actions.size), **log)
    assert "widen" in wmdp("import d4rl log.npz --discount 0.9").out
    value = value_at(wmdp, 0)
    assert value["lower"] <= 1 / 0.55 <= value["upper"] <= value["lower"] + 0.6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("drn m.drn", "--minimize or --maximize"),
        ("drn sink.drn --maximize --reward time --until done", "is infinite"),
        ("drn m.drn --maximize --avoid fell --discount 0.5", "takes no discount"),
        ("craam craam.csv --criterion average --steps 3", "takes no `steps`"),
        ("craam craam.csv", "no discount"),
        ("craam craam.csv --discount 2", "below 1"),
        ("craam craam.csv --discount 0.5 --minimize", "is for drn, storm, prism"),
        ("craam craam.csv --discount 0.5 -o P.json", "P.json exists"),
        ("quantecon craam.csv", "neither .npz nor HDF5"),
        ("prism m.nm", "prism m.nm -exportmodel m.tra,lab,srew,trew"),
        ("craam costly.csv --discount 0.5", "--ignore 'cost'"),
        ("gymnasium missing.json", "cannot read"),
    ],
)
def test_a_refused_import_writes_nothing(wmdp, sources, arguments, message):
    before = set(Path().iterdir())
    assert message in wmdp(f"import {arguments}", exits=2).err
    assert set(Path().iterdir()) == before
