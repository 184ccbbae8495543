"""Checks on what users pass to the public classes."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from kernels.arrays import F64


def as_table(X: ArrayLike, *, missing_ok: bool, least_rows: int = 0, columns: int | None = None) -> F64:
    """X as a contiguous float64 table, or a ValueError that says what is wrong with it."""
    try:
        table = np.asarray(X, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must be a table of numbers: {error}") from error
    if table.ndim != 2 or table.shape[1] == 0:
        hint = "; for a single feature use X.reshape(-1, 1)" if table.ndim == 1 else ""
        raise ValueError(f"X must have the shape (rows, features), not {table.shape}{hint}")
    if len(table) < least_rows:
        raise ValueError(f"X has too few rows: {len(table)}, where at least {least_rows} are needed")
    if columns is not None and table.shape[1] != columns:
        raise ValueError(f"X has {table.shape[1]} features, but the model was fitted on {columns}")
    if not missing_ok and not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(f"X holds NaN or infinity at row {row}, column {column}; drop or fill such values")
    return table


def require_count(name: str, value: object, least: int, most: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < least or (most is not None and int(value) > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}")


def require_fitted(model: object, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise ValueError(f"this {type(model).__name__} is not fitted yet; call fit first")
