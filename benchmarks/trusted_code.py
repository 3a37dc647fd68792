"""The size of the trusted code, and how much of it the golden bundles exercise.

    python -m benchmarks.trusted_code [--missing] [--source CHECKOUT] [BUNDLE ...]

The trusted code is the folder `wmdp_engine/trusted` or, in a checkout without it, every module of
the engine that `verify` imports. Small bundles are verified with no loop compiled, so that the
lines of those loops count.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import coverage

ROOT = Path(__file__).parents[1]
GOLDEN = ROOT / "tests/service/audit/golden"
# Bundles whose names begin so would take minutes or hours without compiled loops.
LARGE = (
    "example_",
    "boxes_merged",
    "finite_no_metric",
    "known_discrete_wide",
    "known_discrete_far",
    "noise_700",
    "noise_clustered",
    "noise_wide",
    "paired_many",
    "paired_too_many",
)


def verify_all(source: Path, bundles: list[Path], compiled: bool, record: Path) -> set[Path]:
    """Records the lines that run, in a new process. Returns the files that `verify` imports."""
    sys.path.insert(0, str(source))
    os.environ["NUMBA_DISABLE_JIT"] = "0" if compiled else "1"
    measured = coverage.Coverage(data_file=str(record), include=[f"{source}/wmdp_engine/*"])
    with measured.collect():
        import wmdp_engine.verify  # noqa: F401

        engine = [m for name, m in sys.modules.items() if name.split(".")[0] == "wmdp_engine"]

        from service.audit.keys import load_public_keys
        from service.audit.verification import verify_bundle

        keys = load_public_keys([GOLDEN / "keys.pem"])
        for bundle in bundles:
            for check in verify_bundle(bundle, keys).checks:
                if not check.passed and check.name != "revocation":
                    sys.exit(f"{bundle.name} fails at `{check.name}`: {check.detail}")
    measured.save()
    return {Path(file) for module in engine if (file := vars(module).get("__file__"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="*", type=Path, default=sorted(GOLDEN.glob("*.zip")))
    parser.add_argument("--source", type=Path, default=ROOT, help="the checkout to measure")
    parser.add_argument("--folder", type=Path, default=Path("wmdp_engine/trusted"))
    parser.add_argument("--missing", action="store_true", help="list the lines never reached")
    options = parser.parse_args()
    source, measured = options.source.resolve(), coverage.Coverage(data_file=None)

    with tempfile.TemporaryDirectory() as folder:
        for large in (False, True):
            bundles = [path for path in options.bundles if path.name.startswith(LARGE) == large]
            record = Path(folder, f"large-{large}")
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                imported = process.submit(verify_all, source, bundles, large, record).result()
            measured.combine([str(record)])

    files = sorted(set((source / options.folder).rglob("*.py")) or imported)
    if options.missing:
        measured.report(list(map(str, files)), show_missing=True, skip_covered=True)
    analyses = [measured.analysis2(str(file)) for file in files]
    statements, missed = (sum(len(each[part]) for each in analyses) for part in (1, 3))
    lines = sum(len(file.read_bytes().splitlines()) for file in files)
    print(f"trusted code: {lines:,} lines in {len(files)} modules, {statements:,} statements")
    print(
        f"{len(options.bundles)} bundles reach {statements - missed:,} of them "
        f"({1 - missed / statements:.1%})"
    )


if __name__ == "__main__":
    main()
