"""Make the golden data folder, backup and policies: `python -m tests.released.make_site RELEASE`.

RELEASE is a clean checkout of the release. What exists is never made again.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.released.release import require_release, wmdp_in
from tests.service.audit.problems import DEMAND, HEATER, PROBLEMS, SHOP, problem
from tests.service.harness import new_site

GOLDEN = Path(__file__).with_name("golden")
DEMAND_CSV = "demand\n" + "".join(f"{demand}\n" for demand in DEMAND)
# For each exported policy, the problem and the states at which its actions are recorded.
POLICIES = {
    "finite": ("finite_discounted", [{"state": name} for name in ("good", "worn", "broken")]),
    "discrete": (
        "discrete_given",
        [{"stock": stock, "day": day} for stock in range(7) for day in ("quiet", "busy")],
    ),
    "continuous": (
        "continuous_joint_noise",
        [{"x": x / 4, "y": y} for x in range(-8, 9) for y in (-2.0, 0.0, 0.7, 2.0)],
    ),
}


def succeed(site, wmdp, *arguments):
    done = subprocess.run(
        [*wmdp, *arguments], env=site.environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def serve(site, key, **options):
    server = site.serve(**options)
    server.headers["authorization"] = f"Bearer {key}"
    return server


def stop(server):
    server.process.popen.terminate()
    server.process.popen.wait(60)


def post(server, path, **request):
    return server.post(path, **request).raise_for_status().json()


def export_policies(server):
    (GOLDEN / "policies").mkdir()
    actions = {}
    for name, (source, states) in POLICIES.items():
        path = f"/v1/certificates/{server.certify(PROBLEMS[source])['id']}"
        policy = server.get(f"{path}/policy").raise_for_status().content
        (GOLDEN / "policies" / f"{name}.json").write_bytes(policy)
        decisions = post(server, f"{path}/actions", json={"states": states})["decisions"]
        actions[name] = [[s, d["action"]] for s, d in zip(states, decisions, strict=True)]
    (GOLDEN / "actions.json").write_text(json.dumps(actions) + "\n")


def fill(server):
    """Jobs that have ended in every way but cancelling, and a series with a history."""
    dataset = server.upload(DEMAND_CSV)
    unused = server.upload("temperature;wind\n1,5;3\n2,5;4\n")
    shop = problem(SHOP | {"data": {"dataset": dataset}}, series="shop", labels={"site": "north"})
    first = server.certify(shop)["id"]
    post(server, f"/v1/certificates/{first}/activate")
    repeated = {"json": shop | {"sample_advice": True}, "headers": {"Idempotency-Key": "monday"}}
    job = post(server, "/v1/jobs?wait=60", **repeated)
    in_force = job["certificate"]["id"]
    post(server, f"/v1/certificates/{in_force}/activate")
    post(server, f"/v1/certificates/{first}/revoke", json={"reason": "superseded"})
    batch = server.submit_batch([problem(HEATER), PROBLEMS["log_discrete"]], wait=60)
    assert batch["done"]
    assert server.run(problem(SHOP | {"data": None}, task="plan", target_loss=5))["plan"]
    assert server.run(problem(SHOP | {"data": {"dataset": unused}}))["status"] == "failed"
    return {
        "datasets": [dataset, unused],
        "batch": batch["id"],
        "revoked": first,
        "in_force": in_force,
        "problem": shop,
        "repeated": {"request": repeated, "job": job["id"]},
    }


def replies(server, facts):
    """What the release answers about everything that can no longer change."""
    paths = ["/v1/keys", "/v1/series/shop", f"/v1/batches/{facts['batch']}"]
    paths += [f"/v1/datasets/{id}" for id in facts["datasets"]]
    for job in server.pages("/v1/jobs"):
        paths.append(f"/v1/jobs/{job['id']}/problem")
        if job["id"] not in facts["queued"]:
            paths.append(f"/v1/jobs/{job['id']}")
    for certificate in server.pages("/v1/certificates"):
        path = f"/v1/certificates/{certificate['id']}"
        paths += [path] if certificate["id"] == facts["revoked"] else [path, f"{path}/policy"]
    return {path: server.read(path) for path in paths}


def pack(name, files):
    with zipfile.ZipFile(GOLDEN / name, "x", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for file in files:
            archive.write(file, file.name)


def make(site, wmdp):
    keys = {
        scope: succeed(site, wmdp, "keys", "create", scope, "--scope", scope)
        for scope in ("admin", "read", "submit")
    }
    succeed(site, wmdp, "keys", "revoke", "submit")
    server = serve(site, keys["admin"])
    export_policies(server)
    facts = fill(server) | {"api_keys": keys}
    stop(server)

    server, shop = serve(site, keys["admin"], concurrency=0), facts.pop("problem")
    post(server, f"/v1/jobs/{server.submit(shop)['id']}/cancel")
    facts["queued"] = [server.submit(shop)["id"], *server.submit_batch([shop])["job_ids"]]
    facts["replies"] = replies(server, facts)
    facts["checkpoint"] = server.get("/v1/log/checkpoint").raise_for_status().text
    succeed(site, wmdp, "backup", site.folder / "backup.wmdp")
    assert {server.read(f"/v1/jobs/{id}")["status"] for id in facts["queued"]} == {"queued"}
    stop(server)

    (site.folder / "facts.json").write_text(json.dumps(facts))
    pack("data_folder.zip", sorted(site.settings.data_dir.iterdir()))
    pack("backup.zip", [site.folder / "backup.wmdp", site.settings.signing_key_path])
    pack("facts.zip", [site.folder / "facts.json"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=require_release)
    release = parser.parse_args().release
    if (GOLDEN / "data_folder.zip").exists():
        sys.exit(f"{GOLDEN} is made already, and stands for what users hold; leave it as it is")
    GOLDEN.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        new_site(Path(folder), "sqlite", wmdp_in(release)) as site,
    ):
        make(site, wmdp_in(release))


if __name__ == "__main__":
    main()
