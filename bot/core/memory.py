"""Limits the resident memory of long-running processes."""

import ctypes
import gc

# glibc retains freed memory in a separate arena for each thread.
_LIBC = ctypes.CDLL(None)
_malloc_trim = getattr(_LIBC, "malloc_trim", lambda padding: 0)
_mallopt = getattr(_LIBC, "mallopt", lambda option, value: 0)
_M_ARENA_MAX = -8


def limit_malloc_arenas() -> None:
    """Call this before any thread starts."""
    _mallopt(_M_ARENA_MAX, 1)


def release_memory(*, collect_garbage: bool = False) -> None:
    if collect_garbage:
        gc.collect()
    _malloc_trim(0)
