"""A person gets a page where a program gets an RFC 9457 problem, with the same status."""

import pytest
from fastapi import HTTPException, Request

from service.api import errors
from tests.service.harness import MACHINE, refusal

BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8", "sec-fetch-mode": "navigate"}
PROGRAMS = [
    {},
    {"accept": "application/json, text/html"},
    {"accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"},
    {"accept": "text/html", "sec-fetch-mode": "cors"},
]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/<b>nowhere", 404),
        ("GET", "/jobs/<b>", 404),
        ("GET", "/v1/jobs/x", 404),
        ("GET", "/v1/certificates/x/report", 404),
        ("GET", "/v1/certificates/x/actions", 405),
        ("GET", "/v1/jobs?limit=many", 422),
        ("POST", "/jobs/x/cancel", 403),
    ],
)
def test_an_error_is_a_page_only_for_a_browser(guarded, method, path, status):
    reader = {"authorization": f"Bearer {guarded.keys['read']}"}
    reply = guarded.request(method, path, headers=reader | BROWSER)
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "text/html; charset=utf-8",
    )
    for part in ("Go to the front page", "Log out", reply.headers["x-request-id"]):
        assert part in reply.text
    assert "<b>" not in reply.text
    for headers in PROGRAMS:
        refusal(guarded.request(method, path, headers=reader | headers), status)


@pytest.mark.parametrize(
    ("method", "error", "status", "way_on"),
    [
        ("POST", HTTPException(401, "no key"), 401, '<a href="/login">'),
        ("GET", HTTPException(410, "revoked"), 410, "/v1/certificates/c1/report"),
        ("GET", HTTPException(413, "too large"), 413, "Too large."),
        ("GET", HTTPException(429, "slow down"), 429, "Try again"),
        ("GET", ZeroDivisionError("a private detail"), 500, "Try again"),
        ("POST", HTTPException(503, "away"), 503, "Go back"),
    ],
)
def test_each_status_has_its_way_on(method, error, status, way_on):
    path = "/v1/certificates/c1/policy"
    scope = {"type": "http", "method": method, "path": path, "query_string": b""}
    scope |= {"headers": [(b"accept", b"text/html")], "path_params": {"id": "c1"}}
    reply = errors.refusal(Request(scope), error)
    assert reply.status_code == status
    assert way_on in reply.body.decode()
    assert b"private" not in reply.body
    assert ("retry-after" in reply.headers) == (status in (429, 503))


def test_a_job_is_json_for_programs_and_where_a_link_asks_for_it(server):
    job = server.run(MACHINE | {"labels": {"script": "raise"}})
    path = f"/v1/jobs/{job['id']}"
    for headers in PROGRAMS:
        assert server.get(path, headers=headers).json() == job
    assert server.get(path + "?format=json", headers=BROWSER).json() == job
    shown = server.get(path, headers=BROWSER, follow_redirects=True)
    assert shown.url.path == f"/jobs/{job['id']}"
    assert job["error"]["request_id"] in shown.text


def test_no_answer_may_be_stored(guarded):
    batch = guarded.submit_batch([MACHINE], wait=60)
    job = guarded.finish(batch["job_ids"][0])
    certificate = f"/v1/certificates/{job['certificate']['id']}"
    for path in (
        *(certificate + part for part in ("", "/report", "/bundle", "/policy?format=csv")),
        *("/", "/v1/jobs", f"/v1/jobs/{job['id']}/problem", "/v1/certificates"),
        f"/v1/batches/{batch['id']}/results.csv",
    ):
        assert guarded.get(path).raise_for_status().headers["cache-control"] == "no-store", path
