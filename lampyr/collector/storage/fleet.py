"""Reads the present state of the fleet."""

from typing import Any

import sqlalchemy as sql

from lampyr.collector.storage.records import Node
from lampyr.collector.storage.schema import gateways, nodes, streams

_OFFLINE = gateways.c.silent | gateways.c.left_at.is_not(None)
_URGENCY = sql.case((_OFFLINE, 2), else_=sql.func.coalesce(nodes.c.urgency, 0))
_BOTH = gateways.outerjoin(nodes, nodes.c.gateway == gateways.c.name)


def totals(db: sql.Connection) -> dict[str, int]:
    count = sql.func.count
    all_gateways, offline = db.execute(
        sql.select(count(), count().filter(_OFFLINE)).select_from(gateways)
    ).one()
    all_nodes, troubled = db.execute(
        sql.select(count(nodes.c.id), count().filter(_URGENCY > 0)).select_from(_BOTH)
    ).one()
    return {
        "gateways": all_gateways,
        "online": all_gateways - offline,
        "nodes": all_nodes,
        "attention": troubled,
    }


def listing(
    db: sql.Connection, search: str, offset: int, limit: int, only: int | None = None
) -> list[dict[str, Any]]:
    """The nodes, and any gateway that has none. Those that need attention come first."""
    query = sql.select(
        nodes, gateways.c.name, gateways.c.heard_at, gateways.c.refused, _OFFLINE, _URGENCY
    ).select_from(_BOTH)
    if search:
        query = query.where(
            gateways.c.name.icontains(search, autoescape=True)
            | nodes.c.name.icontains(search, autoescape=True)
        )
    if only is not None:
        query = query.where(nodes.c.id == only)
    rows = db.execute(
        query.order_by(_URGENCY.desc(), gateways.c.name, nodes.c.name).offset(offset).limit(limit)
    ).all()
    lacking = sql.select(streams.c.gateway, sql.func.sum(streams.c.missing)).where(
        streams.c.gateway.in_({row[-5] for row in rows})
    )
    missing = {gateway: int(count) for gateway, count in db.execute(lacking.group_by(streams.c.gateway))}
    return [
        {
            "gateway": gateway,
            "online": not offline,
            "heard_at": heard_at or None,
            "urgency": urgency,
            "missing_windows": missing.get(gateway, 0),
            "refused": refused,
            **_state(Node(*own) if own[0] is not None else None),
        }
        for *own, gateway, heard_at, refused, offline, urgency in rows
    ]


def name_mode(db: sql.Connection, node_id: int, mode: int, name: str) -> bool:
    """False if there is no such node. An empty name gives the mode back the gateway's."""
    owner = sql.select(nodes.c.gateway).where(nodes.c.id == node_id).scalar_subquery()
    db.execute(
        sql.select(gateways.c.name).where(gateways.c.name == owner).with_for_update()
    )  # as ingest does
    names = db.scalar(sql.select(nodes.c.mode_names).where(nodes.c.id == node_id))
    if names is not None:
        names.setdefault(str(mode), {})["user"] = name
        db.execute(nodes.update().where(nodes.c.id == node_id).values(mode_names=names))
    return names is not None


def _state(node: Node | None) -> dict[str, Any]:
    if node is None:
        return {
            "id": None,
            "node": None,
            "mode": None,
            "mode_name": "",
            "stale": False,
            "events": [],
            "concerns": [],
        }
    return {
        "id": node.id,
        "node": node.name,
        "mode": node.mode,
        "mode_name": "" if node.mode is None else node.mode_name(node.mode),
        "stale": node.stale,
        "events": [name for name, state in node.events.items() if "since" in state],
        "concerns": node.concerns,
    }
