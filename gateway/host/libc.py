"""The calls into the C library that Python does not offer."""

import ctypes
import errno
import os
import threading

_LIBC = ctypes.PyDLL(None, use_errno=True)  # its calls keep the GIL, so none may wait
_view, _reading = memoryview(_buffer := ctypes.create_string_buffer(1 << 13)), threading.Lock()
_TIME_ERROR = 5  # what adjtimex returns while the clock is not synchronised
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # mallopt's settings


def clock_is_synchronised() -> bool:
    return 0 <= int(_LIBC.adjtimex(ctypes.create_string_buffer(512))) < _TIME_ERROR  # all zeros only asks


def reuse_memory() -> None:
    """Keep freed arrays for the next batch, in one heap. Mapping each afresh costs a fifth of the analysis."""
    for setting, value in ((_TRIM_THRESHOLD, 8 << 20), (_MMAP_THRESHOLD, 2 << 20), (_ARENA_MAX, 1)):
        _LIBC.mallopt(setting, value)


def read(descriptor: int) -> bytes:
    """What waits at a descriptor that does not block; nothing if that is nothing.

    `os.read` lets go of the GIL. Winning it back from the analysis costs more than the read, and for several
    ports in turn can take longer than a tty does to fill.
    """
    with _reading:
        if (size := _LIBC.read(descriptor, _buffer, len(_buffer))) >= 0:
            return _view[:size].tobytes()
    if (code := ctypes.get_errno()) not in (errno.EAGAIN, errno.EINTR):
        raise OSError(code, os.strerror(code))
    return b""
