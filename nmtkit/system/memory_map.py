"""Memory maps that hold no file descriptor.

Python's own map keeps a copy of its file's descriptor. A large model or corpus has hundreds of maps, and
macOS allows a process 256 descriptors.
"""

import ctypes
import mmap
import os
import weakref
from typing import BinaryIO

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_MAP_FAILED = ctypes.c_void_p(-1).value


def map_bytes(file: BinaryIO, begin: int, end: int, *, writable: bool) -> memoryview:
    """A file's bytes from `begin` up to `end`. They are unmapped once nothing refers to them.

    Writing to them changes only this process's copy.
    """
    if begin == end:
        return memoryview(bytearray())
    page = begin // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
    size = end - page
    protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    address = _libc.mmap(None, size, protection, mmap.MAP_PRIVATE, file.fileno(), page)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    content = (ctypes.c_ubyte * size).from_address(address)
    # At exit, another thread may still be reading it.
    weakref.finalize(content, _libc.munmap, address, size).atexit = False
    view = memoryview(content)[begin - page :]
    return view if writable else view.toreadonly()
