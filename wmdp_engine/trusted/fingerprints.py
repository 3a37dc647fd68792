"""A digest of all that decides a compiled function's machine code.

numba builds a function's callees and global constants into its code, so they are followed, in
whichever file they are. The digest is of what is loaded, as the files may since have been replaced.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np

_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_VERSIONED = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}


def fingerprint(*things: Any) -> str:
    described = [*_VERSIONS, *_described(things, (), {})]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:24]


def _described(thing: Any, names: tuple[str, ...], seen: dict[Any, int]) -> Iterator[object]:
    """`names` are those that the code at hand uses, and so all that it can read from a module."""
    parts: Any = ()
    if isinstance(thing, ModuleType | FunctionType):
        home = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
        yield home, thing.__name__
        visit = thing, names if isinstance(thing, ModuleType) else ()
        if visit in seen:
            yield seen[visit]
        elif home.partition(".")[0] not in _VERSIONED:
            seen[visit] = len(seen)
            names, parts = _contents(thing, names)
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_exceptiontable, thing.co_names, thing.co_varnames
        parts = thing.co_consts
    elif isinstance(thing, tuple):
        yield getattr(thing, "_fields", None)
        parts = thing
    elif isinstance(thing, numba.types.Type):
        yield str(thing), getattr(thing, "fields", None)
        parts = getattr(thing, "types", ())
    elif isinstance(thing, type):
        yield repr(thing), getattr(thing, "_fields", None), getattr(thing, "__members__", None)
    elif hasattr(thing, "__wrapped__"):  # a compiled function, or an intrinsic
        yield getattr(thing, "targetoptions", None)
        parts = [inspect.unwrap(thing)]
    elif isinstance(thing, frozenset):
        yield sorted(map(repr, thing))
    else:
        yield pickle.dumps(thing)
    yield len(parts)
    for part in parts:
        yield from _described(part, names, seen)


def _contents(
    thing: ModuleType | FunctionType, names: tuple[str, ...]
) -> tuple[tuple[str, ...], list[Any]]:
    if isinstance(thing, ModuleType):
        scope, own = vars(thing), []
    else:
        scope, names = thing.__globals__, tuple(_names(thing.__code__))
        enclosed = tuple(cell.cell_contents for cell in thing.__closure__ or ())
        own = [thing.__code__, thing.__defaults__, enclosed]
    return names, [*own, *((name, scope[name]) for name in names if name in scope)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
