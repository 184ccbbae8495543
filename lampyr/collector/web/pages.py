"""The fleet's page and a node's."""

import functools
import gzip
import time
import zlib
from urllib.parse import urlencode

import sqlalchemy as sql
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from lampyr.collector.storage import fleet, history
from lampyr.collector.storage.database import Database
from lampyr.collector.storage.notices import latest_notices
from lampyr.collector.storage.records import Node
from lampyr.collector.storage.schema import notices
from lampyr.collector.web import parameters
from lampyr.collector.web.node_view import NodeView
from lampyr.reports.html import render, static_files

_NODES_A_PAGE, _CHARTS_A_PAGE, _NOTICES = 100, 8, 12
_RANGES = ("1h", "6h", "24h", "7d", "30d", "365d", "all")
_USUAL_S = 86400


class Pages:
    def __init__(self, database: Database) -> None:
        self._database = database

    def fleet(self, request: Request) -> Response:
        search, offset = (
            parameters.text(request, "search") or "",
            parameters.whole(request, "offset", 0, 0, 10**9),
        )
        with self._database.reading() as db:
            totals, nodes = fleet.totals(db), fleet.listing(db, search, offset, _NODES_A_PAGE + 1)
            recent = latest_notices(db, 20 * _NOTICES)
        links = _turning(request, "offset", offset, _NODES_A_PAGE, len(nodes) > _NODES_A_PAGE, "nodes")
        values = {
            "totals": totals,
            "nodes": nodes[:_NODES_A_PAGE],
            "recent": _by_time(recent),
            "search": search,
            "links": links,
        }
        return HTMLResponse(render("fleet.html", now=time.time(), address=request.base_url, **values))

    def node(self, request: Request) -> Response:
        with self._database.reading() as db:
            if (node := history.find_node(db, min(request.path_params["node"], 2**53))) is None:
                raise HTTPException(404, "there is no such node")
            since, until = _stretch(request, db, node)
            view, (state,) = (
                NodeView(node, history.stretch_of(db, node.id, since, until)),
                fleet.listing(db, "", 0, 1, node.id),
            )
            own = notices.c.gateway == node.gateway, notices.c.node == node.name
            recent = latest_notices(
                db, 20 * _NOTICES, *own, notices.c.time.between(since, until + node.window_s)
            )
        channels, first = view.channels(), parameters.whole(request, "signals", 0, 0, 10**6)
        export = urlencode(
            {"gateway": node.gateway, "node": node.name, "since": int(since), "until": int(until) + 1}
        )
        links = _turning(
            request, "signals", first, _CHARTS_A_PAGE, len(channels) > first + _CHARTS_A_PAGE, "signals"
        )
        page = render(
            "node.html",
            state=state,
            view=view,
            shown=channels[first : first + _CHARTS_A_PAGE],
            ranges=[(each, f"?last={each}", each == request.query_params.get("last")) for each in _RANGES],
            links=links | {"Download CSV": f"/api/summaries.csv?{export}"},
            recent=_by_time(recent),
            may_name=request.state.rights.manages,
        )
        return HTMLResponse(page)

    def static(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in static_files():
            raise HTTPException(404)
        packed = _packed(name)
        headers = {
            "ETag": f'"{zlib.crc32(packed):08x}"',
            "Cache-Control": "no-cache",
            "Content-Encoding": "gzip",
        }
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(
            packed, headers=headers, media_type="text/css" if name.endswith(".css") else "text/javascript"
        )


@functools.cache
def _packed(name: str) -> bytes:
    return gzip.compress(static_files()[name].read_bytes(), 6, mtime=0)


def _stretch(request: Request, db: sql.Connection, node: Node) -> tuple[float, float]:
    """By default the last day, or as much as there is. It ends now, unless the node's dates are far from that."""
    since, until = parameters.moment(request, "since"), parameters.moment(request, "until")
    now, last = time.time(), request.query_params.get("last")
    if until is None:
        until = (
            max(node.ended_at, now if (last or since) and node.ended_at > node.heard_at - _USUAL_S else 0)
            or now
        )
    if since is None:
        earliest = history.first_start(db, node.id) or until - 3600
        since = (
            earliest
            if last == "all"
            else until - parameters.length_s(last)
            if last
            else max(until - _USUAL_S, earliest)
        )
    if since > until:
        raise HTTPException(400, "since must be before until")
    return max(min(since, until - 1), 0), max(until, 1)


def _turning(request: Request, key: str, at: int, step: int, more: bool, what: str) -> dict[str, str]:
    places = {
        f"Previous {what}": max(at - step, 0) if at else None,
        f"More {what}": at + step if more else None,
    }
    return {
        label: f"?{request.url.include_query_params(**{key: place}).query}"
        for label, place in places.items()
        if place is not None
    }


def _by_time(found: list[dict[str, float]]) -> list[dict[str, float]]:
    """A backlog comes late, so the last to be made are not always the last to have happened."""
    return sorted(found, key=lambda notice: -notice["time"])[:_NOTICES]
