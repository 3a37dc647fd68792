"""Control policies for Markov decision processes, with guaranteed bounds on their loss.

Names load on first use, so that a controller which needs `Policy` imports numpy alone.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from wmdp_engine import released

if TYPE_CHECKING:
    from wmdp_engine.certify import Result, certify
    from wmdp_engine.planning.gather import gather_pairs, gather_trajectory
    from wmdp_engine.search.nominal import solve
    from wmdp_engine.trusted.documents.policy import Policy
    from wmdp_engine.trusted.errors import ProblemError

__all__ = [
    "Policy",
    "ProblemError",
    "Result",
    "certify",
    "gather_pairs",
    "gather_trajectory",
    "solve",
]

_HOMES = {
    "Policy": "trusted.documents.policy",
    "ProblemError": "trusted.errors",
    "Result": "certify",
    "certify": "certify",
    "gather_pairs": "planning.gather",
    "gather_trajectory": "planning.gather",
    "solve": "search.nominal",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `certify` must not hide the function of that name.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


import_module(__name__).__class__ = _Package
released.install()
