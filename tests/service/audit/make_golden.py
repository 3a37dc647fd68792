"""Add the golden bundles that are missing: `python -m tests.service.audit.make_golden RELEASE`.

RELEASE is a clean checkout of the release that wrote format 1, whose server makes them. One that
exists is never made again, as it stands for certificates that users already hold. Each run signs
with a throwaway key of its own, whose public half is added to keys.pem.
"""

import argparse
import json
import tempfile
from pathlib import Path

from tests.released.release import require_release, wmdp_in
from tests.service.audit.golden_problems import EARLIER_POLICIES, EXAMPLES, MORE_PROBLEMS, REFUTED
from tests.service.audit.problems import HEATER, PROBLEMS, problem
from tests.service.harness import new_site, until

GOLDEN = Path(__file__).with_name("golden")
EARLIER, REVOKED = "continuous_earlier_policy", "revoked"
# The small bundles, one for each kind of model and method.
NAMES = [*PROBLEMS, EARLIER, REVOKED]
# Every bundle whose mathematics must verify.
ALL_NAMES = [*NAMES, *MORE_PROBLEMS, *EARLIER_POLICIES, *(f"example_{name}" for name in EXAMPLES)]
REFUTED_NAMES = [f"refuted/{name}" for name in REFUTED]


def certified(server, problem):
    """The certificate's id, however long it takes."""
    id = server.submit(problem)["id"]
    until(lambda: server.finish(id)["status"] not in ("queued", "running"), 1800)
    job = server.finish(id)
    assert job["status"] == "succeeded", job
    assert job["certificate"]["format"] == 1, "the server is not the release's"
    return job["certificate"]["id"]


def example(server, release, name):
    """One of the release's examples, with its table uploaded."""
    found = json.loads((release / "examples" / f"{name}.json").read_bytes())
    if data := found["model"].get("data"):
        data["dataset"] = server.upload((release / "examples" / data.pop("file")).read_bytes())
    return found


def certify(server, release, name):
    followers = EARLIER_POLICIES | {EARLIER: (PROBLEMS["continuous_average"], problem(HEATER))}
    if name in followers:
        first, second = followers[name]
        return certified(server, second | {"policy": {"certificate": certified(server, first)}})
    if name == REVOKED:
        id = certified(server, PROBLEMS["finite_discounted"])
        server.post(f"/v1/certificates/{id}/revoke", json={"reason": "rebuilt"}).raise_for_status()
        return id
    if name.startswith("example_"):
        return certified(server, example(server, release, name.removeprefix("example_")))
    return certified(server, (PROBLEMS | MORE_PROBLEMS | REFUTED)[name.removeprefix("refuted/")])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=require_release)
    release = parser.parse_args().release
    missing = [name for name in ALL_NAMES + REFUTED_NAMES if not (GOLDEN / f"{name}.zip").exists()]
    if not missing:
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        new_site(Path(folder), "sqlite", wmdp_in(release)) as site,
    ):
        server = site.serve()
        with (GOLDEN / "keys.pem").open("a") as keys:
            keys.write(server.read("/v1/keys")["keys"][0]["public_key_pem"])
        for name in missing:
            bundle = server.get(f"/v1/certificates/{certify(server, release, name)}/bundle")
            (GOLDEN / f"{name}.zip").write_bytes(bundle.raise_for_status().content)
            print(name, flush=True)


if __name__ == "__main__":
    main()
