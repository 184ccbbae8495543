"""Reads a request's query, and answers 400 to what makes no sense."""

import math
from datetime import UTC, datetime

from starlette.exceptions import HTTPException
from starlette.requests import Request

from edge.settings import Span

_LAST_DATE = 2**33


def whole(request: Request, key: str, default: int, least: int, most: int) -> int:
    given = request.query_params.get(key) or str(default)
    if not (given.isascii() and given.isdigit() and len(given) < 17 and least <= int(given) <= most):
        raise HTTPException(400, f"{key} must be a whole number from {least} to {most}")
    return int(given)


def text(request: Request, key: str) -> str | None:
    given = request.query_params.get(key)
    if given is not None and not given.isprintable():
        raise HTTPException(400, f"{key} holds a control character")
    return given


def moment(request: Request, key: str) -> float | None:
    """Unix seconds, or an ISO 8601 date, which is in UTC unless it says otherwise."""
    if not (given := request.query_params.get(key)):
        return None
    try:
        if given.replace(".", "", 1).isdigit():
            seconds = float(given)
        else:
            date = datetime.fromisoformat(given)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LAST_DATE:
        raise HTTPException(400, f"{key} must be Unix seconds, or a date such as 2027-01-02T15:00Z")
    return seconds


def length_s(given: str) -> float:
    try:
        span = Span.parse(given)
    except ValueError as error:
        raise HTTPException(400, "last must be a time such as 6h or 30d, or all") from error
    return span.length


def cursor(request: Request) -> tuple[float, int] | None:
    if not (given := request.query_params.get("after")):
        return None
    start, _, id = given.partition("_")
    try:
        if 0 <= float(start) <= _LAST_DATE and 0 <= int(id) < 2**63:
            return float(start), int(id)
    except ValueError:
        pass
    raise HTTPException(400, "after must be as the Link header gave it")
