"""The release's client and `Policy.load` work against today's server."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.released.release import COMMIT, python_in
from tests.service.audit.problems import PROBLEMS, SHOP, problem
from tests.service.harness import new_site
from tests.service.plants import CHANCE, DRIFT, OWN_GAIN, PROMISE, ROTOR, SEASON, THROTTLE, TRAP

ROOT = Path(__file__).parents[2]
# Every kind of model and criterion, and the certificate's optional parts.
KINDS = [
    "finite_reference",
    "finite_total_table",
    "discrete_doubted",
    "discrete_supplied_rule",
    "continuous_unknowns",
    "continuous_average",
    "log_discrete",
]


@pytest.fixture
def release(tmp_path):
    """The release's source."""
    git = ["git", "-C", ROOT]
    if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", COMMIT]).returncode:
        pytest.skip(f"the release's commit {COMMIT[:7]} is not here; clone the whole history")
    subprocess.run([*git, "archive", "-o", tmp_path / "release.zip", COMMIT], check=True)
    shutil.unpack_archive(tmp_path / "release.zip", tmp_path / "release")
    return tmp_path / "release"


def test_a_program_on_the_released_client_runs(release, tmp_path):
    problems = {
        "batch": [PROBLEMS[name] for name in KINDS],
        "plan": problem(SHOP | {"data": None}, target_loss=5),
        "series": PROBLEMS["finite_discounted"] | {"series": "line"},
        "faulty": problem(SHOP | {"cost": "1 / stock"}),
    }
    program = Path(__file__).with_name("client_program.py")
    with new_site(tmp_path / "site", "sqlite") as site:
        server = site.serve()
        # The release cannot write these problems, but must read their certificates and policies.
        newer = THROTTLE, OWN_GAIN, ROTOR, DRIFT, SEASON, CHANCE, TRAP, PROMISE
        problems["newer"] = [server.certify(each)["id"] for each in newer]
        problems["erased"] = server.certify(problem(SHOP))["id"]
        erasure = f"/v1/certificates/{problems['erased']}/erase"
        server.post(erasure, json={"reason": "names"}).raise_for_status()
        (tmp_path / "problems.json").write_text(json.dumps(problems))
        done = subprocess.run(
            [*python_in(release), program, str(server.base_url), tmp_path],
            env=site.environment(),
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert done.returncode == 0, done.stderr
