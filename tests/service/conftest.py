"""Each fixture runs on SQLite and, if WMDP_TEST_POSTGRES_URL is set, on PostgreSQL too."""

import ssl
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import pytest

from service.scopes import Scope
from service.store import api_keys
from tests.service.harness import POSTGRES_URL, Hold, Site, new_site


@pytest.fixture(scope="session", autouse=True)
def root_certificates_are_read_once():
    """Each new HTTP client would read them all, which takes longer than most tests."""
    with patch.object(ssl, "create_default_context", cache(ssl.create_default_context)):
        yield


@pytest.fixture(scope="session", params=["sqlite", "postgres"] if POSTGRES_URL else ["sqlite"])
def database_kind(request):
    return request.param


@pytest.fixture
def site(database_kind, tmp_path):
    """An empty database of the test's own. `site.serve()` starts a server on it."""
    with new_site(tmp_path / "site", database_kind) as site:
        yield site


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Gives `start(site)`, once for each kind of database, however often tests change the kind."""
    with ExitStack() as sites:

        @cache
        def once(start, kind):
            return start(sites.enter_context(new_site(tmp_path_factory.mktemp("shared"), kind)))

        yield once


@pytest.fixture(scope="session")
def server(shared, database_kind):
    """A client of a server with no API keys, which all tests share."""
    return shared(Site.serve, database_kind)


@pytest.fixture(scope="session")
def guarded(shared, database_kind):
    """A client, with the admin's key, of a shared server with API keys and small limits.

    `guarded.keys` has a key for each scope, named after it.
    """
    return shared(serve_guarded, database_kind)


def serve_guarded(site):
    with site.database() as database, database.write() as connection:
        keys = {scope.value: api_keys.create(connection, scope.value, scope) for scope in Scope}
    server = site.serve(
        concurrency=1,
        max_dataset_mb=1,
        max_request_mb=1,
        max_queued_jobs=4,
        job_memory_mb=900,
    )
    server.keys = keys
    server.headers["authorization"] = f"Bearer {keys['admin']}"
    return server


@pytest.fixture
def hold(tmp_path):
    hold = Hold(tmp_path / "hold")
    yield hold
    hold.release()
