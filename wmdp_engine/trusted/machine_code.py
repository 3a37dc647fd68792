"""The cache of compiled code, in which each file is named by all that it was compiled from.

numba's own cache looks only at the function's own file, and in older versions only at that file's
time and size. After an upgrade it could run the old code, and give a bound that is not sound. Its
choice of folder and its form of machine code are kept.
"""

import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar

from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from wmdp_engine.trusted.fingerprints import fingerprint


class Cache(NullCache):  # type: ignore[misc]
    """Takes the place of a compiled function's cache. Raises if no folder is writable."""

    while_compiling: ClassVar[Callable[[Path], AbstractContextManager[object]]] = nullcontext
    """Entered, with its file, before code that is not cached is compiled. A service replaces it."""

    def __init__(self, function: Any) -> None:
        self._function, self._compile = function, function.compile
        self._form = CompileResultCacheImpl(function.py_func)
        self._source = Path(function.py_func.__code__.co_filename)
        function._cache, function.compile = self, self._compile_in_turn

    @property
    def cache_path(self) -> Path:
        return Path(self._form.locator.get_cache_path())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            code = pickle.loads(self._file(signature).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # Cached code needs numba's runtime, but not its compiler, which is slow to load.
        rtsys.initialize(context)
        return self._form.rebuild(context, code)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._form.check_cachable(result):
            return
        file = self._file(signature)
        draft = file.with_suffix(f".{uuid.uuid4().hex}.nbdraft")
        with suppress(OSError):  # on a full disk, the code is still good for this process
            self._form.locator.ensure_cache_path()
            self._remove_stale_files()
            try:
                draft.write_bytes(dumps(self._form.reduce(result)))
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)

    def _compile_in_turn(self, signature: Any) -> Any:
        with global_compiler_lock:
            file = self._file(signature)
            with nullcontext() if file.exists() else Cache.while_compiling(file):
                return self._compile(signature)

    @property
    def _prefix(self) -> str:
        """Not before the first call, as a callee may be defined after its caller."""
        return f"{self._source.stem}.{self._function.__name__}.{fingerprint(self._function)}"

    def _file(self, signature: Any) -> Path:
        processor = self._function.targetctx.codegen().magic_tuple()
        return self.cache_path / f"{self._prefix}.{fingerprint(signature, processor)}.nbc"

    def _remove_stale_files(self) -> None:
        """Those of this module that none of its functions owns, and those of deleted modules."""
        module = vars(sys.modules[self._function.py_func.__module__])
        caches = [self, *(getattr(each, "_cache", None) for each in module.values())]
        current = tuple(each._prefix for each in caches if isinstance(each, Cache))
        for file in self.cache_path.glob("*.nb*"):
            source = self._source.with_stem(file.name.partition(".")[0])
            if not file.name.startswith(current) and (
                source == self._source or not source.exists()
            ):
                file.unlink(missing_ok=True)
