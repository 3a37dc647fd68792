"""The engine's modules under the names that they were released with."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each released module, and those that now hold its names.
MOVED: dict[str, tuple[str, ...]] = {
    "verify": ("trusted.verify",),
    "problem": (),
    "problem.certificate": ("trusted.documents.certificate",),
    "problem.errors": ("trusted.errors",),
    "problem.models": ("trusted.documents.models",),
    "problem.parts": ("trusted.documents.parts",),
    "problem.request": ("trusted.documents.request", "parsing"),
    "core": (),
    "core.abstraction": ("trusted.models.abstraction", "trusted.rounding"),
    "core.archive": ("trusted.documents.archive", "packing"),
    "core.arrays": ("trusted.arrays", "trusted.rounding", "trusted.documents.archive", "packing"),
    "core.boxes": ("trusted.space.boxes",),
    "core.finite_model": ("trusted.models.finite_model",),
    "core.grid": ("trusted.space.grid",),
    "core.metric": ("trusted.space.metric",),
    "core.parallel": ("trusted.parallel",),
    "core.policy": ("trusted.documents.policy",),
    "core.recipe": ("trusted.documents.recipe",),
    "core.samples": ("trusted.documents.samples",),
    "core.witness": ("trusted.bounds.witness",),
    "bounds": (),
    "bounds.bracket": ("trusted.bounds.bracket",),
    "bounds.check": ("trusted.bounds.check",),
    "bounds.claims": ("trusted.bounds.claims",),
    "bounds.formulas": ("trusted.bounds.formulas",),
    "bounds.pair_graph": ("trusted.bounds.race",),
    "bounds.paired": ("trusted.bounds.paired",),
    "learning": (),
    "learning.build": ("trusted.models.build",),
    "learning.choose": ("choosing.recipes",),
    "learning.constants": ("trusted.models.lipschitz",),
    "learning.coupling": ("trusted.models.dynamics.coupling",),
    "learning.diagnostics": ("choosing.diagnostics",),
    "learning.dynamics": ("trusted.models.dynamics.build",),
    "learning.dynamics_regularity": ("trusted.models.dynamics.regularity",),
    "learning.finite": ("trusted.models.finite.build",),
    "learning.finite_kernel": ("trusted.models.finite.kernel",),
    "learning.finite_metric": ("trusted.models.finite.metric",),
    "learning.known_noise": ("trusted.noise.known",),
    "learning.limits": ("choosing.limits",),
    "learning.log_grids": ("trusted.models.logs.grids",),
    "learning.log_rows": ("trusted.models.logs.rows",),
    "learning.noise": ("trusted.noise.whole",),
    "learning.noise_blocks": ("trusted.noise.blocks",),
    "learning.outcomes": ("trusted.models.dynamics.outcomes",),
    "learning.pairs": ("trusted.models.pairs",),
    "learning.regression": ("trusted.models.dynamics.regression",),
    "learning.sampled_noise": ("trusted.noise.sampled", "trusted.noise.joint"),
    "learning.supplied": ("trusted.models.supplied",),
    "learning.transitions": ("trusted.models.logs.build",),
    "search.pairs": ("search.couples",),
    "uncertainty.transport": ("trusted.uncertainty.transport", "distances"),
    "expressions.rounding": ("trusted.rounding",),
}
# These moved into `trusted`, with their modules.
WHOLE_PACKAGES = ("expressions", "uncertainty")


def _homes(name: str) -> tuple[str, ...] | None:
    path = name.removeprefix(f"{__package__}.")
    if path == name:
        return None
    whole = (f"trusted.{path}",) if path.split(".")[0] in WHOLE_PACKAGES else None
    return MOVED.get(path, whole)


class _ReleasedNames(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return None if _homes(name) is None else ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        for home in _homes(module.__name__) or ():
            names: dict[str, Any] = vars(import_module(f"{__package__}.{home}"))
            vars(module).update({name: names[name] for name in names if name[:2] != "__"})


def install() -> None:
    # First, as a folder of stale bytecode would otherwise pass for the old package.
    sys.meta_path.insert(0, _ReleasedNames())
