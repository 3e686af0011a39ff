"""Importing large libraries on a worker thread without blocking the main thread. It imports none of them itself."""

import atexit
import ctypes
import gc
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from nodulecast.errors import InputError

# Concurrent first imports of one package can deadlock.
_lock = threading.Lock()


@cache
def load_study_model() -> None:
    """Import the `StudyModel` with NumPy, SciPy and SimpleITK, which the panels need before torch."""
    with _lock, _suspend_garbage_collection():
        _preload_shared_libraries("SimpleITK", "_SimpleITK*.so", ctypes.RTLD_LOCAL)
        importlib.import_module("nodulecast.gui.state.forecast_model")


def load_torch() -> None:
    """Import torch once.

    Raises:
        InputError: torch is installed, but cannot be loaded.
    """
    with _lock:
        _import_torch()


@cache
def _import_torch() -> None:
    try:
        with _suspend_garbage_collection():
            _preload_shared_libraries("torch", "lib/libtorch_global_deps.*", ctypes.RTLD_GLOBAL)
            _preload_shared_libraries("torch", "lib/libtorch.*", ctypes.RTLD_LOCAL)
            importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise InputError(
            f"PyTorch could not be loaded ({error}). Reinstall it with the PyTorch extension, and restart Slicer."
        ) from error


@contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Keep the imported objects out of every full collection, which holds the interpreter lock while it scans them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)
        if was_enabled:
            gc.enable()


def _preload_shared_libraries(package: str, pattern: str, scope: int) -> None:
    """Load a package's native libraries with the interpreter lock released, which `import` and `ctypes.CDLL` hold.

    A ctypes function call does release it. torch itself loads its Windows libraries that way. If a library fails to
    load here, the import reports why.
    """
    spec = find_spec(package)
    if sys.platform == "win32" or spec is None or spec.origin is None:
        return
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.argtypes, dlopen.restype = (ctypes.c_char_p, ctypes.c_int), ctypes.c_void_p
    for path in Path(spec.origin).parent.glob(pattern):
        dlopen(os.fsencode(path), os.RTLD_NOW | scope)
