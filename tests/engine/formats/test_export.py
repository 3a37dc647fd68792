import csv
import io
import itertools
import math
import shutil
import subprocess

import numpy as np
import pytest

from wmdp_engine.formats.export import policy_csv, policy_header
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError

AWKWARD = ["int", "a b", "a-b", "*/ #error \\", "??/", "größe", "温度", "湿度", "=1+1"]


def test_csv_has_a_row_for_each_cell_and_no_formula():
    axes = [{"name": "=x", "edges": [-1.0, 0.5, 2.0]}, {"name": "day", "values": ["@a", "b,c"]}]
    policy = Policy(axes, [{"u": -1, "v": "+on"}, {"u": 2, "v": "off"}], [0, 1, 1, 0])
    assert list(csv.reader(io.StringIO(policy_csv(policy)))) == [
        ["'=x_from", "'=x_to", "day", "u", "v"],
        ["-1.0", "0.5", "'@a", "-1", "'+on"],
        ["-1.0", "0.5", "b,c", "2", "off"],
        ["0.5", "2.0", "'@a", "2", "off"],
        ["0.5", "2.0", "b,c", "-1", "'+on"],
    ]


def compiled(folder, source, compiler=("cc", "-std=c99")):
    if not shutil.which(compiler[0]):
        pytest.skip(f"{compiler[0]} is not installed")
    (folder / "main.c").write_text(source)
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
    subprocess.run([*compiler, *flags, "main.c", "-o", "main"], cwd=folder, check=True)
    return folder / "main"


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-std=c++11", "-xc++")])
def test_the_header_agrees_with_the_policy_on_and_beside_every_edge(tmp_path, compiler):
    edges = np.linspace(-0.3, 0.7, 8).tolist()
    axes = [
        {"name": "size", "edges": edges},
        {"name": "level", "values": [5, -1, 0.1]},
        {"name": "*/ mode", "values": AWKWARD},
    ]
    actions = [{"u": u / 7, "switch": s} for u in range(150) for s in ("off", "on")]
    table = np.random.default_rng(0).integers(len(actions), size=7 * 3 * len(AWKWARD))
    policy = Policy(axes, actions, table, "*/", "certified")
    (tmp_path / "policy.h").write_text(policy_header(policy), encoding="utf-8")
    program = compiled(
        tmp_path,
        """#include <stdio.h>
        #include "policy.h"
        int main(void) {
            double s[WMDP_STATE_SIZE];
            while (scanf("%la %la %la", s, s + WMDP_STATE_LEVEL, s + WMDP_STATE_MODE) == 3) {
                const double *a = wmdp_act(s);
                if (!a) puts("outside");
                else printf("%.17g %s\\n", a[WMDP_ACTION_U],
                            a[WMDP_ACTION_SWITCH] == (double)WMDP_SWITCH_ON ? "on" : "off");
            }
            return 0;
        }
        """,
        compiler,
    )
    beside = [math.nextafter(edge, side) for edge in edges for side in (-9, edge, 9)]
    modes = range(-1, len(AWKWARD) + 1)
    states = list(itertools.product([*beside, math.nan], [5, -1, 0.1, 0, 6, math.nan], modes))

    def expected(size, level, mode):
        name = dict(enumerate(AWKWARD)).get(mode)
        try:
            action = policy.act({"size": size, "level": level, "*/ mode": name})
        except ProblemError:
            return "outside"
        return f"{action['u']:.17g} {action['switch']}"

    typed = "\n".join(" ".join(float(x).hex() for x in state) for state in states)
    printed = subprocess.run(program, input=typed, capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == [expected(*state) for state in states]
    assert len(set(printed.stdout.splitlines())) > 100


def test_the_exports_of_a_horizon_have_the_step_first(tmp_path):
    steps = {"name": "step", "values": list(range(300)), "default": 0}
    table = np.random.default_rng(0).integers(9, size=(300, 250))
    axes = [steps, {"name": "x", "edges": list(range(251))}]
    policy = Policy(axes, [{"u": u} for u in range(9)], table)
    header, *rows = policy_csv(policy).splitlines()
    assert header == "step,x_from,x_to,u"
    assert rows == [f"{t},{x},{x + 1},{u}" for (t, x), u in np.ndenumerate(table)]
    assert "state[WMDP_STATE_STEP] = ...;  // decisions so far, 0 to 299" in policy_header(policy)
    found = acted(tmp_path, policy, [*np.ndindex(table.shape), (300, 0), (-1, 0), (0.5, 0)])
    assert found[:-3] == table.ravel().tolist() and np.isnan(found[-3:]).all()
    assert policy.act({"x": 7}) == {"u": table[0, 7]}


def test_two_policies_share_a_program_by_their_prefixes(tmp_path):
    for prefix, order in (("north", 3), ("south", 4)):
        policy = Policy([{"name": "stock", "values": [0]}], [{"order": order}], [0])
        (tmp_path / f"{prefix}.h").write_text(policy_header(policy, prefix))
    source = """#include "north.h"
        #include "south.h"
        int main(void) { double s[] = {0}; return (int)(*north_act(s) * 10 + *south_act(s)); }
        """
    assert subprocess.run(compiled(tmp_path, source)).returncode == 34
    with pytest.raises(ProblemError, match="C name"):
        policy_header(policy, "a b")


def acted(folder, policy, states):
    """What the header of a policy with one action variable gives for each state."""
    (folder / "policy.h").write_text(policy_header(policy))
    source = """#include <stdio.h>
        #include "policy.h"
        int main(void) {
            double s[WMDP_STATE_SIZE];
            while (fread(s, sizeof s, 1, stdin)) {
                const double *a = wmdp_act(s);
                if (a) printf("%.17g\\n", *a); else puts("nan");
            }
            return 0;
        }
        """
    typed = np.array(states, dtype=float).tobytes()
    printed = subprocess.run(compiled(folder, source), input=typed, capture_output=True, check=True)
    return [float(line) for line in printed.stdout.split()]


@pytest.mark.parametrize("count", [2**8, 2**8 + 1, 2**16 + 1])
def test_the_exports_keep_every_distinct_action_on_uneven_cells(tmp_path, count):
    rng = np.random.default_rng(0)
    edges, values = np.cumsum(rng.exponential(size=count + 1)), rng.normal(size=count)
    table = rng.permutation(count)
    policy = Policy(
        [{"name": "x", "edges": edges.tolist()}], [{"u": u} for u in values.tolist()], table
    )
    assert acted(tmp_path, policy, edges[:-1]) == values[table].tolist()
    rows = np.loadtxt(io.StringIO(policy_csv(policy)), delimiter=",", skiprows=1)
    assert (rows == np.c_[edges[:-1], edges[1:], values[table]]).all()


@pytest.mark.parametrize(("low", "high"), [(-math.pi, math.pi), (0.0, 360.0), (0.1, 0.7)])
def test_the_header_wraps_an_angle_as_the_policy_does(tmp_path, low, high):
    edges = np.linspace(low, high, 8).tolist()
    axes = [{"name": "x", "edges": [0, 1, 2]}, {"name": "a", "edges": edges, "wrap": True}]
    policy = Policy(axes, [{"u": u} for u in range(14)], range(14))
    turned = [edge + turn * (high - low) for edge in edges for turn in (-1e6, -2, -1, 0, 1, 2, 77)]
    angles = [math.nextafter(a, side) for a in turned for side in (-math.inf, a, math.inf)]
    angles += [sign * 10.0**power for sign in (-1, 1) for power in range(-300, 309, 8)]
    expected = [policy.act({"x": 1.5, "a": angle})["u"] for angle in angles]
    outside = [(1.5, math.inf), (1.5, -math.inf), (1.5, math.nan), (3, low)]
    found = acted(tmp_path, policy, [(1.5, angle) for angle in angles] + outside)
    assert found[:-4] == expected and np.isnan(found[-4:]).all()
    assert set(expected) == set(range(7, 14))


def test_each_header_has_its_certificate_s_id(tmp_path):
    ids = {"north": "1b9d-6bcd", "south": '"??/\\\n*/ö1'}
    for prefix, id in ids.items():
        policy = Policy([{"name": "stock", "values": [0]}], [{"order": 1}], [0], id)
        (tmp_path / f"{prefix}.h").write_text(policy_header(policy, prefix), encoding="utf-8")
    source = """#include <stdio.h>
        #include "north.h"
        #include "south.h"
        int main(void) { fputs(NORTH_CERTIFICATE_ID SOUTH_CERTIFICATE_ID, stdout); return 0; }
        """
    assert subprocess.check_output(compiled(tmp_path, source)).decode() == "".join(ids.values())


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-std=c++11", "-xc++")])
def test_a_revoked_header_warns_once_whatever_the_reason(tmp_path, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"{compiler[0]} is not installed")
    reason = 'a bad meter */ int x = ; /*/ "größe" \u202e???/\n#error\r' + "*\\ / ??/ " * 60 + "\\"
    revocation = {"reason": reason, "revoked_at": "2026-03-01T12:00:00Z"}
    policy = Policy([{"name": "x", "values": [0]}], [{"u": 7}], [0], "id", "certified", revocation)
    header = policy_header(policy)
    assert "certified" not in header and "Verdict: REVOKED at 2026-03-01" in header
    assert "größe" in header[: header.index("*/")]
    source = header + "int main(void) { double s[] = {0}; return (int)*wmdp_act(s); }"
    (tmp_path / "main.c").write_text(source, encoding="utf-8")
    command = [*compiler, "-Wall", "-Wextra", "main.c", "-o", "main"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    (warning,) = (line for line in said.splitlines() if " warning: " in line)
    assert "revoked at 2026-03-01T12:00:00Z (a bad meter" in warning
    assert subprocess.run(tmp_path / "main").returncode == 7
