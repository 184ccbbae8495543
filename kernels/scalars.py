"""Helpers on single values that several kernel modules use."""

from typing import Any

import numpy as np

from kernels.arrays import U8, U64
from kernels.loading import helper

# Casts. numba widens arithmetic to 64 bits, which halves what a vector holds, unless it is told not to.
f32: Any = np.float32
i32: Any = np.int32
i64: Any = np.int64


@helper()
def unsigned(index: int) -> Any:
    """An index known not to be negative, which spares numba's test for counting from the end."""
    return np.uint64(index)


@helper()
def byte(data: U8, at: int) -> Any:
    return np.int64(data[np.uint64(at)])


@helper()
def le16(data: U8, at: int) -> Any:
    return byte(data, at) | byte(data, at + 1) << 8


@helper()
def le32(data: U8, at: int) -> Any:
    """Four little-endian bytes. LLVM turns these shifts into one load."""
    return le16(data, at) | le16(data, at + 2) << 16


@helper()
def le64(data: U8, at: int) -> Any:
    return le32(data, at) | le32(data, at + 4) << 32


@helper()
def uniform(state: U64) -> float:
    """The next number in [0, 1) from a 64-bit linear congruential generator with Knuth's constants."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(11)) / 2.0**53


@helper()
def below(state: U64, limit: int) -> int:
    return int(uniform(state) * limit)
