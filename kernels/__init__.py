"""Compiled loops over arrays. Nothing here knows about sensors; callers check what the values mean."""


class KernelError(RuntimeError):
    """The kernels could not be built."""
