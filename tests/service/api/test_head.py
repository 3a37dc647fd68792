from tests.service.harness import MACHINE


def test_head_gives_the_status_and_headers_of_get(server):
    id, dataset = server.certify(MACHINE)["id"], server.upload("head\n1\n2\n")
    downloads = f"/v1/certificates/{id}/bundle", f"/v1/datasets/{dataset}/content"
    for path in ("/healthz", "/readyz", *downloads, f"/v1/certificates/{id}/policy", "/v1/jobs/no"):
        head, get = server.head(path), server.get(path)
        assert (head.status_code, head.content) == (get.status_code, b"")
        for name in ("content-type", "content-length", "content-disposition"):
            assert head.headers.get(name) == get.headers.get(name), (path, name)
    assert server.head(f"/v1/certificates/{id}/verify").status_code == 405


def test_head_needs_a_key_where_get_does(guarded):
    stranger = {"authorization": "none"}
    assert guarded.head("/healthz", headers=stranger).status_code == 200
    assert guarded.head("/v1/jobs", headers=stranger).status_code == 401
    assert guarded.head("/v1/jobs").status_code == 200
