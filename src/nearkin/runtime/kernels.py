"""The decorators for compiled code, and the disk cache that spares compiling it twice."""

import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import overload_method

PACKAGE = Path(__file__).parents[1]
ENGINE = "runtime", "metrics", "search"  # The packages whose compiled code others build on.
# Division by zero gives inf as in NumPy, which also spares a test before every division.
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
_CHECKSUM_BYTES = hashlib.sha256().digest_size

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call from Python, or load it from the disk cache."""
    dispatcher = numba.njit(**OPTIONS)(function)
    dispatcher._cache = _KernelCache(f"{function.__module__}.{function.__qualname__}")
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that only kernels call. LLVM inlines it there.

    It cannot allocate arrays, and in return the arrays that it touches are not reference counted.
    """
    return cast(Function, numba.njit(**_HELPER_OPTIONS, forceinline=True)(function))


def rare_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is seldom reached, and so is kept out of its callers' loops."""
    return cast(Function, numba.njit(**_HELPER_OPTIONS)(function))


def method[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a method of a named tuple into a helper, chosen at compile time by the tuple's class.

    This is how one kernel serves many metrics. Passing a compiled function would defeat the cache.
    """
    _expose_method(function.__name__, tuple(inspect.signature(function).parameters))
    return function


@cache
def _expose_method(name: str, parameters: tuple[str, ...]) -> None:
    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name, None)

    # Numba passes the arguments on as this signature has them.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    cast(Any, choose).__signature__ = inspect.Signature(
        [inspect.Parameter(each, kind) for each in parameters]
    )
    options = {**_HELPER_OPTIONS, "forceinline": True}
    overload_method(types.BaseNamedTuple, name, jit_options=options, strict=False)(choose)


@cache
def cache_folder(package: str) -> Path:
    """Where a package's compiled kernels are kept. The name changes with any source that they could include.

    Numba's own cache watches only the file that defines a kernel, so it misses edits to helpers.
    """
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for path in sorted({path for name in (*ENGINE, package) for path in (PACKAGE / name).rglob("*.py")}):
        source = path.read_bytes()
        if b"numba" in source or b"runtime.kernels" in source:
            digest.update(source)
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(os.environ.get("NEARKIN_CACHE_DIR") or Path(user_cache, "nearkin"), digest.hexdigest()[:16])


class _KernelCache(NullCache):
    """One checksummed file for each signature and CPU. Trouble with the disk only costs a compilation."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()
        return cache_folder(self.name.split(".")[1]) / f"{self.name}-{key[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError, RuntimeError:  # RuntimeError: the user has no home folder.
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *serialize.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = serialize.dumps(compiled._reduce())
        with suppress(OSError, RuntimeError):
            path = self._path(signature, compiled.codegen)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
            Path(file.name).replace(path)
