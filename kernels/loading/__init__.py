"""Turns the plain functions in this package into machine code: ahead of time, or else by the JIT."""

from kernels.loading.decorators import helper, kernel
from kernels.loading.modules import load_all

__all__ = ["helper", "kernel", "load_all"]
