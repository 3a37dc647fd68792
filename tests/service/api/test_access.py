import re

import httpx
import pytest

from service.api.access import PUBLIC_PATHS
from service.api.app import create_app
from tests.service.harness import MACHINE, refusal

ROUTES = [
    (method.upper(), re.sub(r"\{\w+\}", "x", path))
    for path, operations in create_app().openapi()["paths"].items()
    for method in operations
]


def bearing(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture
def stranger(guarded):
    with httpx.Client(base_url=guarded.base_url, trust_env=False) as client:
        yield client


def test_once_a_key_exists_only_probes_and_public_keys_are_open(stranger):
    for method, path in [*ROUTES, ("GET", "/"), ("GET", "/docs"), ("GET", "/openapi.json")]:
        reply = stranger.request(method, path)
        if path in ("/healthz", "/readyz", "/v1/keys"):
            assert reply.status_code == 200
        else:
            assert "Authorization" in refusal(reply, 401), path
            assert reply.headers["www-authenticate"] == "Bearer"
    assert {"/healthz", "/readyz", "/v1/keys", "/login", "/logout"} == PUBLIC_PATHS


def test_an_unknown_key_is_refused(stranger):
    assert "unknown" in refusal(stranger.get("/v1/jobs", headers=bearing("wmdp_x")), 401)


def test_a_read_key_reads_and_changes_nothing(guarded):
    reader, certificate = bearing(guarded.keys["read"]), guarded.certify(MACHINE)
    path = f"/v1/certificates/{certificate['id']}"
    assert guarded.get(path, headers=reader).status_code == 200
    states = {"states": [{"state": "good"}]}
    assert guarded.post(path + "/actions", json=states, headers=reader).status_code == 200
    for method, path in ROUTES:
        if method != "GET" and not path.endswith(("/actions", "/verify")):
            assert "scope" in refusal(guarded.request(method, path, headers=reader), 403), path


def test_a_job_records_its_key_whose_idempotency_keys_are_its_own(guarded):
    def submit(name):
        headers = bearing(guarded.keys[name]) | {"Idempotency-Key": "the same"}
        return guarded.post("/v1/jobs?wait=60", json=MACHINE, headers=headers).json()

    job = submit("submit")
    assert job["submitted_by"] == job["certificate"]["submitted_by"] == "submit"
    assert submit("admin")["id"] != job["id"]
    listed = list(guarded.pages("/v1/certificates", submitted_by="submit"))
    assert listed[0] == job["certificate"]
    assert {each["submitted_by"] for each in listed} == {"submit"}


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.org"},
        {"host": "localhost.example.org"},
        {"host": "[broken"},
        {"origin": "http://example.org"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_with_no_keys_a_foreign_host_or_origin_is_refused(server, headers):
    reply = server.post("/v1/jobs", json=MACHINE, headers=headers)
    assert next(iter(headers)) in refusal(reply, 403).lower()


@pytest.mark.parametrize("host", ["localhost:80", "127.0.0.1", "[::1]:8000"])
def test_with_no_keys_the_services_own_pages_are_served(server, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert server.get("/v1/jobs", headers=headers).status_code == 200


def test_with_a_key_any_host_is_served(guarded):
    assert guarded.get("/v1/jobs", headers={"host": "example.org"}).status_code == 200


def test_with_no_keys_the_server_listens_on_loopback_only(site):
    done = site.forked_command("serve", "--host", "0.0.0.0", "--port", "0")
    assert done.returncode == 2
    assert "wmdp keys create" in done.stderr


def test_a_browser_logs_in_with_a_key_and_other_sites_cannot_use_its_cookie(guarded, stranger):
    sent = stranger.get("/v1/jobs?limit=1", headers={"accept": "text/html"})
    assert sent.headers["location"] == "/login?next=%2Fv1%2Fjobs%3Flimit%3D1"
    assert 'value="/v1/jobs?limit=1"' in stranger.get(sent.headers["location"]).text
    assert stranger.post("/login", data={"key": "wrong"}).status_code == 401

    entered = stranger.post("/login", data={"key": guarded.keys["admin"], "next": "/v1/jobs"})
    assert entered.headers["location"] == "/v1/jobs"
    assert "HttpOnly" in entered.headers["set-cookie"]
    assert stranger.get("/docs").status_code == 200
    refusal(stranger.post("/v1/jobs/x/cancel", headers={"origin": "http://example.org"}), 403)
    refusal(stranger.post("/v1/jobs/x/cancel", headers={"origin": str(guarded.base_url)}), 404)
    stranger.post("/logout")
    refusal(stranger.get("/docs"), 401)


@pytest.mark.parametrize("next", ["//example.org", "/\\example.org", "http://example.org", "/\t/x"])
def test_logging_in_never_leads_to_another_site(guarded, stranger, next):
    entered = stranger.post("/login", data={"key": guarded.keys["read"], "next": next})
    assert entered.headers["location"] == "/"
    form, browser = {"key": guarded.keys["read"], "next": next}, {"accept": "text/html"}
    assert 'content="0; url=/">' in stranger.post("/login", data=form, headers=browser).text


def test_the_login_page_keeps_text_as_text(stranger):
    assert "<script>" not in stranger.get("/login", params={"next": '"><script>'}).text


def test_keys_are_managed_from_the_command_line_while_the_server_runs(site):
    server = site.serve(concurrency=0)
    assert server.get("/v1/jobs").status_code == 200
    key = site.command("keys", "create", "plant 7", "--scope", "read").stdout.strip()
    refusal(server.get("/v1/jobs"), 401)
    assert server.get("/v1/jobs", headers=bearing(key)).status_code == 200
    assert "choose another" in site.forked_command("keys", "create", "plant 7").stderr

    assert site.forked_command("keys", "revoke", "plant 7").returncode == 0
    refusal(server.get("/v1/jobs", headers=bearing(key)), 401)
    refusal(server.get("/v1/jobs"), 401)
    listed = site.forked_command("keys", "list").stdout
    assert "plant 7" in listed
    assert site.forked_command("backup", site.folder / "backup").returncode == 0
    everything = b"".join(file.read_bytes() for file in site.folder.rglob("*") if file.is_file())
    assert key.encode() not in everything + listed.encode()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "wmdp.example"}, 303),
        ({"x-forwarded-host": "wmdp.example, inner.example"}, 303),
        ({"host": "wmdp.example:443", "sec-fetch-site": "same-origin"}, 303),
        ({"x-forwarded-host": "other.example", "sec-fetch-site": "same-site"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_behind_a_proxy_only_the_public_origin_may_log_in(guarded, stranger, headers, status):
    headers = {"origin": "https://wmdp.example"} | headers
    reply = stranger.post("/login", data={"key": guarded.keys["read"]}, headers=headers)
    assert reply.status_code == status
    assert ("Secure" in reply.headers.get("set-cookie", "")) == (status == 303)


def test_with_no_keys_a_proxy_admits_no_other_origin(server):
    headers = {"origin": "https://wmdp.example", "x-forwarded-host": "wmdp.example"}
    assert "keys create" in refusal(server.post("/v1/jobs", json=MACHINE, headers=headers), 403)
