"""The only module that imports numba. Run as a program, it builds one kernel module into a library."""

import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from kernels.loading.decorators import HELPERS, Kernel
from kernels.loading.modules import checksum

_REORDER = {"reassoc", "contract", "nsz", "arcp"}  # not "nnan": NaN stands for a missing value


def jit(name: str, cache: Path) -> SimpleNamespace:
    """Compile the module's entry points in this process."""
    numba.config.CACHE_DIR = str(cache)
    try:
        return _jit(name)
    except Exception:  # numba does not check its cache, so a damaged one can raise anything
        shutil.rmtree(cache, ignore_errors=True)
        return _jit(name)


def _jit(name: str) -> SimpleNamespace:
    compiled = SimpleNamespace()
    for entry in _entries(name):
        compile_it = numba.njit(_signature(entry), cache=True, **_flags(entry.reorder))
        setattr(compiled, entry.source.__name__, compile_it(entry.source))
    return compiled


def build(name: str, library: Path) -> None:
    """Compile the module's entry points into an extension module, which appears whole or not at all."""
    from numba.pycc import CC

    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        extension = CC(library.stem)
        extension.target_cpu = "host"
        extension.output_dir, extension.output_file = scratch, library.name
        for entry in _entries(name):
            extension.export(entry.source.__name__, _signature(entry))(_wrapper(entry))
        extension.compile()
        built = Path(scratch, library.name)
        with built.open("r+b") as file:
            file.write(checksum(file.read()))
            file.flush()
            os.fsync(file.fileno())
        built.replace(library)


def _entries(name: str) -> list[Kernel[..., Any]]:
    module = importlib.import_module(name)
    while HELPERS:
        function, reorder = HELPERS.popitem()
        register_jitable(_nrt=False, forceinline=True, **_flags(reorder))(function)
    return [entry for entry in vars(module).values() if isinstance(entry, Kernel)]


def _flags(reorder: bool) -> dict[str, Any]:
    return {"error_model": "numpy", "fastmath": _REORDER if reorder else False}


def _signature(entry: Kernel[..., Any]) -> Any:
    returns = numba.void if entry.returns == "void" else numba.from_dtype(np.dtype(entry.returns))
    return returns(
        *(
            numba.types.Array(numba.from_dtype(dtype), ndim, "C", readonly=not written)
            if ndim
            else numba.from_dtype(dtype)
            for dtype, ndim, written in entry.parameters
        )
    )


def _wrapper(entry: Kernel[..., Any]) -> Callable[..., Any]:
    """pycc drops the flags of a function that it exports, and takes no *args: export a caller of it."""
    arguments = ", ".join(f"a{at}" for at in range(len(entry.parameters)))
    inner = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_flags(entry.reorder))(entry.source)
    caller: Callable[..., Any] = eval(
        f"lambda {arguments}: inner({arguments})", {"inner": inner, "__name__": __name__}
    )
    return caller


if __name__ == "__main__":
    build(sys.argv[1], Path(sys.argv[2]))
