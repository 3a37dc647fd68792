"""The examples of docs/python.md, which need a server."""

import doctest
import re
import shutil
from pathlib import Path

import wmdp

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/python.md").read_text(encoding="utf-8")


def test_its_examples_give_what_it_shows(server, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "public.pem").write_text(server.read("/v1/keys")["keys"][0]["public_key_pem"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WMDP_SERVER", str(server.base_url))
    session = "\n".join(re.findall(r"^```pycon\n(.*?)^```", PAGE, re.M | re.S))
    examples = doctest.DocTestParser().get_doctest(session, {}, "python.md", None, 0)
    outcome = doctest.DocTestRunner(verbose=False).run(examples)
    assert (outcome.failed, outcome.attempted) == (0, PAGE.count(">>> "))


def test_it_names_all_that_is_exported():
    assert [name for name in wmdp.__all__ if f"`{name}`" not in PAGE] == []
