"""Compiled code is loaded only while all that it was made from is unchanged."""

import importlib
import os
import sys

import numba
import numpy as np
import pytest

from wmdp_engine.trusted import fingerprints

HEAD = "from wmdp_engine.trusted.parallel import compiled\n"
SOURCES = {
    "caller": HEAD
    + """
from . import settings
from .callee import scaled
from .settings import OFFSET, TABLE

@compiled
def answer(x):
    return scaled(x) + OFFSET + settings.EXTRA + TABLE[1]
""",
    "callee": HEAD
    + """
from .settings import FACTOR

@compiled
def scaled(x, less=0):
    return FACTOR * x * 1 - less
""",
    "settings": """
import numpy as np
FACTOR, OFFSET, EXTRA, UNUSED = 2, 10, 100, 5
TABLE = np.array([0, 1000])
""",
}


class Install:
    """A package whose files keep their times and sizes, with its cache elsewhere: an image."""

    def __init__(self, folder):
        self.package, self.cache = folder / "installed", folder / "compiled"
        self.package.mkdir()
        for name, source in SOURCES.items():
            self.write(name, source)

    def write(self, name, source):
        (self.package / f"{name}.py").write_text(source)
        os.utime(self.package / f"{name}.py", (0, 0))

    def change(self, name, old, new):
        assert old in SOURCES[name]
        self.write(name, SOURCES[name].replace(old, new))

    def unload(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "installed"]:
            del sys.modules[name]

    def start(self):
        self.unload()
        return importlib.import_module("installed.caller").answer

    def files(self):
        return sorted(self.cache.glob("*/*"))


@pytest.fixture
def install(tmp_path, monkeypatch):
    install = Install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(install.cache))
    assert install.start()(1) == 1112
    yield install
    install.unload()


def was_loaded(function):
    return bool(function.stats.cache_hits) and not function.stats.cache_misses


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("caller", "+ OFFSET", "- OFFSET", 1092),
        ("callee", "x * 1", "x * 3", 1116),
        ("callee", "less=0", "less=1", 1111),
        ("settings", "= 2,", "= 3,", 1113),
        ("settings", " 10,", " 20,", 1122),
        ("settings", " 100,", " 200,", 1212),
        ("settings", "1000", "2000", 2112),
    ],
)
def test_a_change_to_anything_compiled_in_is_seen(install, name, old, new, expected):
    install.change(name, old, new)
    assert install.start()(1) == expected
    assert len(install.files()) == 2


def test_other_changes_compile_nothing(install):
    install.change("settings", ", 5", ", 6")
    install.change("caller", "@compiled", "# A remark.\n@compiled")
    answer = install.start()
    assert answer(1) == 1112 and was_loaded(answer)


def test_each_signature_has_its_own_code(install):
    assert install.start()(0.25) == 1110.5
    answer = install.start()
    assert [answer(1), answer(np.float32(0.25))] == [1112, 1110.5]
    assert len(answer.stats.cache_hits) == 1


def test_another_version_of_a_library_compiles_again(install, monkeypatch):
    monkeypatch.setattr(fingerprints, "_VERSIONS", ("newer",))
    answer = install.start()
    assert answer(1) == 1112 and not was_loaded(answer)
    assert len(install.files()) == 2


def test_a_process_that_outlives_an_upgrade_leaves_nothing_for_the_new_code(install):
    old = install.start()
    install.change("callee", "x * 1", "x * 3")
    assert old(0.5) == 1111
    assert install.start()(0.5) == 1113


def test_files_of_code_that_is_gone_are_removed(install):
    folder = install.files()[0].parent
    gone = ("caller.answer-7.py311.nbi", "caller.renamed.0.0.nbc", "deleted.loop.0.0.nbc")
    for name in gone:
        (folder / name).touch()
    install.start()(0.5)
    assert len(install.files()) == 4
    assert not {file.name for file in install.files()} & set(gone)


def test_a_file_that_was_cut_short_is_replaced(install):
    for file in install.files():
        file.write_bytes(file.read_bytes()[:100])
    assert install.start()(1) == 1112
    answer = install.start()
    assert answer(1) == 1112 and was_loaded(answer)
