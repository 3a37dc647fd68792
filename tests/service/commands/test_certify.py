import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.service.harness import MACHINE, PLAIN, PLAN, SHOP, free_port
from tests.service.plants import DRIFT, OWN_GAIN, ROTOR, THROTTLE
from wmdp_engine.trusted.documents.policy import Policy

UNSHARED = {"id", "issued_at", "submitted_by"}


@pytest.fixture(params=["here", "on a server"])
def anywhere(request, remote, monkeypatch):
    if request.param == "here":
        monkeypatch.delenv("WMDP_SERVER")
    return remote


def save(problem):
    Path("p.json").write_text(json.dumps(problem))


@pytest.mark.parametrize("kind", ["dynamics", "transitions", "finite"])
def test_each_starter_gives_one_certificate_here_and_on_a_server(wmdp, server, kind):
    Path("a folder").mkdir()
    wmdp(f"init 'a folder/my: plant.yaml' --kind {kind}")
    assert "is valid" in wmdp("check 'a folder/my: plant.yaml'").words
    here, there = (
        json.loads(wmdp(f"certify 'a folder/my: plant.yaml' --json {option}").out)
        for option in ("", f"--server {server.base_url}")
    )
    assert here["verdict"] == "certified"
    assert {field for field in here if here[field] != there[field]} <= UNSHARED
    assert server.read(f"/v1/certificates/{there['id']}") == there


def test_the_result_reads_well_and_the_policy_is_saved(anywhere):
    save(MACHINE | {"name": "[bold]press[/] :smile:"})
    words = anywhere("certify p.json --save-policy policy.json").words
    assert "problem [bold]press[/] :smile: recommendation Use this policy" in words
    assert "verdict certified loss 0, up to rounding" in words and not re.search(r"\de-\d+ ", words)
    assert "state good: action = run state worn: action = repair" in words
    assert Policy.load("policy.json").act({"state": "worn"}) == {"action": "repair"}


@pytest.mark.parametrize(("problem", "lines"), [(THROTTLE, 9), (ROTOR, 9), (DRIFT, 0)])
def test_a_continuous_policy_is_shown_at_a_few_states(wmdp, problem, lines):
    save(problem)
    shown = re.findall(r" at (.*): u = (.*)", wmdp("certify p.json --save-policy policy.json").out)
    assert len(shown) == lines
    for assignments, action in shown:
        state = {name: float(x) for name, x in re.findall(r"(\w+) = ([^,]+)", assignments)}
        assert Policy.load("policy.json").act(state)["u"] == pytest.approx(float(action), rel=1e-3)


def test_check_sizes_a_plant(wmdp):
    save(ROTOR)
    assert "cells 100 actions any value of u in its range" in wmdp("check p.json").words
    state = [{"name": "x", "min": -2, "max": 2}]
    save(OWN_GAIN | {"model": OWN_GAIN["model"] | {"state": state}})
    assert "cells chosen while solving" in wmdp("check p.json").words


@pytest.mark.parametrize("command", ["certify", "check"])
def test_a_rule_that_leaves_its_range_exits_with_2(wmdp, command):
    save(THROTTLE | {"policy": {"rule": {"u": "-x"}}})
    assert "'u' can leave its range" in wmdp(f"{command} p.json", exits=2).err


def test_a_target_that_is_not_met_exits_with_1(anywhere):
    anywhere("init")
    path = Path("problem.yaml")
    path.write_text(path.read_text() + "looks: 10000\ntarget_loss: 1e-6\nsample_advice: false\n")
    assert "target undecided" in anywhere("certify problem.yaml", exits=1).words


def test_a_doubt_is_shown_and_exits_with_1(anywhere):
    drifting = {"columns": {"demand": [0] * 200 + [1] * 100 + [5] * 200}}
    save(SHOP | {"model": SHOP["model"] | {"data": drifting}, "sample_advice": False})
    words = anywhere("certify p.json", exits=1).words
    assert "verdict doubted" in words
    assert " doubt " in words


def test_a_plan_gives_its_sample_size(anywhere):
    save(PLAN)
    recommended = json.loads(anywhere("certify p.json --json").out)["recommended"]
    assert f"{recommended:,} samples guarantee" in anywhere("certify p.json").words


@pytest.mark.parametrize("command", ["certify", "check"])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("day,demand\n1,3\n2,\n", "(problem.csv), row 3: column 'demand' is empty"),
        ("day,demand\n1,3\n2,99\n", "row 3: 'demand' is 99"),
        ("day,sales\n1,3\n", "no column 'demand'"),
        ("", "is empty"),
    ],
)
def test_bad_data_exit_with_2(anywhere, command, table, message):
    anywhere("init")
    Path("problem.csv").write_text(table)
    result = anywhere(f"{command} problem.yaml", exits=2)
    assert message in result.err
    assert not result.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("certify missing.json", "cannot read missing.json"),
        ("certify problem.yaml --save-policy problem.csv", "one of the problem's files"),
        ("certify problem.yaml --save-policy p.txt", ".json, .csv or .h"),
        ("certify problem.yaml --save-policy no/p.json", "no folder"),
        ("init", "exists"),
    ],
)
def test_a_wrong_path_exits_with_2_and_loses_nothing(wmdp, line, message):
    wmdp("init")
    Path("problem.csv").write_text("demand\n1\n")
    assert message in wmdp(line, exits=2).err
    assert Path("problem.csv").read_text() == "demand\n1\n"


def test_a_server_that_is_not_there_is_named(wmdp):
    save(MACHINE)
    address = f"127.0.0.1:{free_port()}"
    assert f"no answer from http://{address}" in wmdp(f"certify p.json --server {address}", 1).err


def test_a_terminal_shows_progress_apart_from_the_result(wmdp):
    save(MACHINE)
    screen, terminal = pty.openpty()
    command, environment = [*PLAIN, "certify", "p.json", "--json"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 2**16):
                shown += chunk
        os.close(screen)
        assert json.load(run.stdout)["verdict"] == "certified"
    assert b"starting" in shown


def test_help_loads_no_numerics_and_no_server():
    command = [sys.executable, "-X", "importtime", "-m", "service.cli", "--help"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in report.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pyarrow", "fastapi", "sqlalchemy"}


def test_a_baseline_is_checked_and_compared(wmdp):
    save(SHOP | {"baseline": {"rule": {"order": "0"}}})
    assert "is valid" in wmdp("check p.json").words
    assert "improvement saves at least" in wmdp("certify p.json").words
    save(SHOP | {"baseline": {"rule": {"order": "999"}}})
    assert "baseline.rule.order can give 999" in wmdp("check p.json", exits=2).err


@pytest.mark.parametrize("command", ["certify", "check"])
def test_an_idle_noise_does_not_stand_in_the_way_of_a_drift(wmdp, command):
    model = {
        "type": "dynamics",
        "state": [{"name": "s", "values": [0]}],
        "noise": [{"name": "w", "min": 0, "max": 1, "drift": 0.1}, {"name": "z"}],
        "cost": "w",
        "data": {"columns": {"w": [0.2, 0.5, 0.3], "z": [1, 2, 3]}},
    }
    save({"criterion": {"type": "average"}, "model": model, "sample_advice": False})
    assert "no expression reads the noise 'z'" in wmdp(f"{command} p.json").words
