"""Searching, filtering and paging the two lists."""

from uuid import uuid4

import pytest

from tests.service.harness import MACHINE, SHOP, refusal

PATHS = ["/v1/jobs", "/v1/certificates"]
NAMES = ["Große BRÖTCHEN", "100% rye", "100 g_rye", "ΟΔΟΣ a/b\\c", "IŞIK  İzmir", "shop", "gone"]
LABELS = [
    {"site": "north", "line": "a"},
    {"site": "north", "note": "one, two"},
    {"site": "North"},
    {"sum": "a=1, b=2"},
    {"pad ": " ded"},
    {"pad": "ded"},
    {},
]


@pytest.fixture(scope="module")
def stock(server):
    """A job for each name, in a series of their own, and all but the last in one batch."""
    series = uuid4().hex
    problems = [
        (SHOP | {"sample_advice": False} if name == "shop" else MACHINE)
        | {"name": name, "labels": labels, "series": series}
        for name, labels in zip(NAMES, LABELS, strict=True)
    ]
    batch = server.submit_batch(problems[:-1], wait=60)
    jobs = [*map(server.finish, batch["job_ids"]), server.run(problems[-1])]
    server.post(f"/v1/certificates/{jobs[-1]['certificate']['id']}/revoke", json={"reason": "Old."})
    return jobs


@pytest.fixture(params=PATHS)
def found(request, server, stock):
    """The positions in NAMES of what a list gives."""

    def positions(**filters):
        items = server.pages(request.param, series=stock[0]["series"], limit=2, **filters)
        return sorted(NAMES.index(item["name"]) for item in items)

    return positions


def test_a_name_is_found_by_any_part_in_any_case(found):
    for text, expected in {
        "brötchen": [0],
        "BRO\u0308T": [0],
        " grosse b ": [0],
        "RYE": [1, 2],
        "0%": [1],
        "%": [1],
        "_": [2],
        "οδος": [3],
        "a/b\\": [3],
        "ışık izmir": [4],
        "name": [],
        "north": [],
        " ": list(range(7)),
    }.items():
        assert found(search=text) == expected, text


def test_an_id_or_its_start_finds_the_job_and_its_certificate(found, stock):
    job = stock[1]
    for id in (job["id"], job["certificate"]["id"]):
        assert found(search=id) == found(search=f" {id[:8].upper()}") == [1]
        assert found(search=id[1:]) == []
    assert found(search=job["batch_id"]) == found(search=job["batch_id"][:9]) == list(range(6))


def test_a_revoked_certificate_recommends_nothing(found):
    assert found(recommendation="use") == list(range(5))
    assert found(recommendation="gather_data") == [5]
    assert found(revoked=True) == [6]
    assert found(revoked=False) == list(range(6))
    assert found(revoked=True, recommendation="use") == []
    assert found(recommendation="use", label="site=north", search="rye") == [1]


def test_labels_are_read_to_the_letter_or_else_as_a_list_prints_them(found):
    for text, expected in {
        "site=north": [0, 1],
        "site = north": [0, 1],
        "site = north, line = a": [0],
        "line=a,site=north": [0],
        "note = one, two, site = north": [1],
        "sum=a=1, b=2": [3],
        "sum = a=1, b=2": [3],
        "pad = ded": [4],
        "pad=ded": [5],
        "site = south": [],
        ",".join(f"a{n}=1" for n in range(99)): [],
    }.items():
        assert found(label=text) == expected, text


@pytest.mark.parametrize(
    ("word", "expected"),
    [("north", [0, 1]), (" site ", [0, 1, 2]), ("North", [2]), ("orth", []), ("%", [])],
)
def test_the_page_takes_a_labels_name_or_value_alone(server, stock, word, expected):
    page = server.get("/", params={"series": stock[0]["series"], "label": word}).raise_for_status()
    for ids in ([job["id"] for job in stock], [job["certificate"]["id"] for job in stock]):
        assert [n for n, id in enumerate(ids) if f'-{id}"' in page.text] == expected


def test_the_api_says_how_a_label_is_written(server):
    assert "name=value" in refusal(server.get("/v1/jobs?label=north"), 422)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("filters", [{}, {"recommendation": "use"}, {"search": "e"}])
def test_pages_lead_back_the_way_they_came(server, stock, path, filters):
    asked = filters | {"series": stock[0]["series"], "limit": 1 if filters else 2}
    pages = [server.read(path, **asked)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(server.read(path, **asked, cursor=cursor))
    assert len(pages) >= 4
    assert pages[0]["previous_cursor"] is None
    back = [server.read(path, **asked, cursor=page["previous_cursor"]) for page in pages[1:]]
    assert back == pages[:-1]
