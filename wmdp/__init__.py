"""Control policies for Markov decision processes, with guaranteed bounds on their loss.

All that a program needs is imported from here; docs/python.md describes it. Names load on first
use, so that a controller which needs `Policy` imports numpy alone, and a `Client` loads no solver.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wmdp.audit.keys import PublicKey
    from wmdp.audit.verification import Checklist, verify_bundle
    from wmdp.client import Client, ServiceError
    from wmdp.schemas import Batch, Dataset, Job
    from wmdp_engine import Policy, ProblemError, Result, gather_pairs, gather_trajectory, solve
    from wmdp_engine.certify import certify
    from wmdp_engine.formats.importers import (
        Imported,
        Objective,
        from_craam,
        from_d4rl,
        from_drn,
        from_gymnasium,
        from_intervalmdp,
        from_mdptoolbox,
        from_minari,
        from_prism,
        from_quantecon,
        from_storm,
    )
    from wmdp_engine.formats.problem_file import load_problem
    from wmdp_engine.formats.sources import LocalSources
    from wmdp_engine.search.nominal import Solution
    from wmdp_engine.trusted.documents.certificate import Certificate, Decision, SampleSize
    from wmdp_engine.trusted.documents.policy import RevokedWarning
    from wmdp_engine.trusted.documents.request import Problem
    from wmdp_engine.trusted.errors import TooLargeError

__all__ = [
    "Batch",
    "Certificate",
    "Checklist",
    "Client",
    "Dataset",
    "Decision",
    "Imported",
    "Job",
    "LocalSources",
    "Objective",
    "Policy",
    "Problem",
    "ProblemError",
    "PublicKey",
    "Result",
    "RevokedWarning",
    "SampleSize",
    "ServiceError",
    "Solution",
    "TooLargeError",
    "certify",
    "from_craam",
    "from_d4rl",
    "from_drn",
    "from_gymnasium",
    "from_intervalmdp",
    "from_mdptoolbox",
    "from_minari",
    "from_prism",
    "from_quantecon",
    "from_storm",
    "gather_pairs",
    "gather_trajectory",
    "load_problem",
    "solve",
    "verify_bundle",
]

LOCAL_SERVER = "http://127.0.0.1:8000"

_NAMES_BY_MODULE = {
    "wmdp.audit.keys": "PublicKey",
    "wmdp.audit.verification": "Checklist verify_bundle",
    "wmdp.client": "Client ServiceError",
    "wmdp.schemas": "Batch Dataset Job",
    "wmdp_engine": "Policy ProblemError Result certify gather_pairs gather_trajectory solve",
    "wmdp_engine.formats.importers": (
        "Imported Objective from_craam from_d4rl from_drn from_gymnasium from_intervalmdp "
        "from_mdptoolbox from_minari from_prism from_quantecon from_storm"
    ),
    "wmdp_engine.formats.problem_file": "load_problem",
    "wmdp_engine.formats.sources": "LocalSources",
    "wmdp_engine.trusted.documents.certificate": "Certificate Decision SampleSize",
    "wmdp_engine.trusted.documents.policy": "RevokedWarning",
    "wmdp_engine.trusted.errors": "TooLargeError",
    "wmdp_engine.trusted.documents.request": "Problem",
    "wmdp_engine.search.nominal": "Solution",
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(_HOMES[name]), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _load
