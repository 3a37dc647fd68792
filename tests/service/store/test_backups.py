import shutil

import pytest

from service.api.examples import DEMAND_CSV
from service.jobs.restoring import restore_backup
from service.store import backups
from tests.service.harness import MACHINE, POSTGRES_URL, SHOP, assert_each_ended_once, new_site
from wmdp_engine.trusted.errors import ProblemError


def test_a_backup_of_a_running_service_restores_into_the_other_kind_of_database(
    site, database_kind, hold, tmp_path
):
    server, file = site.serve(), tmp_path / "a backup?.wmdp"
    problem = SHOP | {"model": SHOP["model"] | {"data": {"dataset": server.upload(DEMAND_CSV)}}}
    ended = server.run(problem)
    unended = [server.submit(hold.problem)["id"], *server.submit_batch([hold.problem])["job_ids"]]
    assert site.command("backup", file).returncode == 0
    assert file.stat().st_mode & 0o077 == 0
    server.process.kill()
    hold.release()

    kind = "postgres" if POSTGRES_URL and database_kind == "sqlite" else "sqlite"
    with new_site(tmp_path / "restored", kind) as restored:
        assert restored.command("restore", file).returncode == 0
        assert "signing key" in restored.forked_command("serve").stderr
        shutil.copy(site.settings.signing_key_path, restored.settings.signing_key_path)
        server = restored.serve()
        assert server.finish(ended["id"]) == ended
        path = f"/v1/certificates/{ended['certificate']['id']}/actions"
        assert server.post(path, json={"states": [{"stock": 0}]}).status_code == 200
        again = server.run(problem)
        assert again["certificate"]["loss_bound"] == ended["certificate"]["loss_bound"]
        assert {server.finish(id)["status"] for id in unended} == {"succeeded"}
        assert_each_ended_once(restored, [ended["id"], again["id"], *unended])


def test_nothing_is_overwritten(server, tmp_path):
    server.run(MACHINE)
    settings, file = server.site.settings, tmp_path / "backup"
    backups.write(settings, file)
    with pytest.raises(ProblemError, match="exists"):
        backups.write(settings, file)
    with pytest.raises(ProblemError, match="overwrites nothing"):
        restore_backup(settings, file)


def test_there_is_no_backup_of_a_database_that_is_not_there(site, tmp_path):
    with pytest.raises(ProblemError, match="no wmdp database"):
        backups.write(site.settings, tmp_path / "backup")


@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_backup_that_was_cut_short_is_refused(server, site, tmp_path, kept):
    file = tmp_path / "backup"
    backups.write(server.site.settings, file)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(ProblemError, match="damaged"):
        restore_backup(site.settings, file)
