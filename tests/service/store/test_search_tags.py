"""What the release stored is found by name and by recommendation."""

from typing import get_args

import pytest
import sqlalchemy as sa

from service.store import backups, certificates, jobs
from service.store.listing import CertificateQuery, JobQuery
from service.web.summaries import advice
from tests.released.test_stored import unpack
from wmdp_engine.trusted.documents.certificate import NextStep


def released_backup(folder, change):
    file = unpack("backup.zip", folder) / "backup.wmdp"
    with sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(change)
    return backups.opened(file)


@pytest.mark.parametrize(("store", "query"), [(jobs, JobQuery), (certificates, CertificateQuery)])
def test_old_rows_are_found(tmp_path, store, query):
    naming = "UPDATE jobs SET name = 'Großer Laden' WHERE series = 'shop'"
    with released_backup(tmp_path, naming) as connection:

        def ids(**filters):
            return {item.id for item in store.page(connection, query(**filters)).items}

        items = store.page(connection, query()).items
        issued = {item.id: getattr(item, "certificate", item) for item in items}
        advised = {id: advice(each) for id, each in issued.items() if each}
        assert len(set(advised.values())) >= 3
        for action in get_args(NextStep):
            assert ids(recommendation=action) == {id for id in advised if advised[id] == action}
        assert set() < ids(search="GROSSER l") == ids(series="shop") < ids()


def test_a_damaged_certificate_does_not_stop_the_migration(tmp_path):
    with released_backup(tmp_path, "UPDATE certificates SET document = '{'") as connection:
        assert jobs.page(connection, JobQuery(status="queued")).items
