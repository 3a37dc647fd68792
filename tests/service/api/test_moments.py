import pytest
from pydantic import TypeAdapter, ValidationError

from service.store.clock import timestamp
from service.store.moments import Moment
from tests.service.harness import MACHINE, refusal

read = TypeAdapter(Moment).validate_python


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("20240101", "2024-01-01T00:00:00"),
        (" 20991231 ", "2099-12-31T00:00:00"),
        ("2024-01-31", "2024-01-31T00:00:00"),
        ("202401310830", "2024-01-31T08:30:00"),
        ("20240131083015", "2024-01-31T08:30:15"),
        ("20240131T083015Z", "2024-01-31T08:30:15"),
        ("20240131T0830+0100", "2024-01-31T07:30:00"),
        ("2024-01-31 08:30", "2024-01-31T08:30:00"),
        ("2024-01-31t08:30z", "2024-01-31T08:30:00"),
        ("2024-01-31T08:30:15.25-05:30", "2024-01-31T14:00:15.25"),
        ("2024-01-31T08:30:15 01:00", "2024-01-31T07:30:15"),
        ("2024-01-31 08:30:15 0100", "2024-01-31T07:30:15"),
        ("2024-01-31 08:30:15 +01", "2024-01-31T07:30:15"),
        ("0", "1970-01-01T00:00:00"),
        ("946684800", "2000-01-01T00:00:00"),
        ("1700000000", "2023-11-14T22:13:20"),
        ("1700000000.5", "2023-11-14T22:13:20.5"),
        ("1700000000000", "2023-11-14T22:13:20"),
        ("2000000000", "2033-05-18T03:33:20"),
    ],
)
def test_a_time_is_read_as_it_was_meant(text, utc):
    assert timestamp(read(text)).rstrip("0Z").rstrip(".") == utc


@pytest.mark.parametrize(
    "text",
    [
        *("2024", "202401", "240131", "2024-01", "2024.5", "45322", "-1", "", ".", "yesterday"),
        *("20241301", "31012024", "2024013108", "99999999999", "20240131.5", "2024-01-31+01:00"),
        "2024-01-31 08 15",
    ],
)
def test_what_is_not_plainly_one_time_is_refused(text):
    with pytest.raises(ValidationError, match="write it as 2024-01-31"):
        read(text)


def test_every_query_reads_times_so(server):
    certificate = server.certify(MACHINE | {"series": "moments"})
    for path in ("/v1/jobs", "/v1/certificates"):
        assert server.read(path, series="moments", until="29991231")["items"]
        assert not server.read(path, series="moments", since="29991231")["items"]
        assert refusal(server.get(path, params={"until": "2099"}), 422).startswith("query.until: ")
    assert certificate["id"] in server.get("/?series=moments&until=29991231").text
    assert server.get("/?since=2024").status_code == 422
    standing = server.get("/v1/series/moments?at=20240101T12:00:00+02:00").json()
    assert standing["at"] == "2024-01-01T10:00:00.000000Z"
