"""Keeps freed memory in a process that only trains or scans. It is never done to a user's own."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # mallopt's names for them, from malloc.h


def keep_freed_memory() -> None:
    """glibc hands each large block back to the kernel, which zeroes it again for the next batch."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
