"""The gateways' catalogs. They never change, so those in use are kept in memory."""

import functools

import msgspec
import sqlalchemy as sql

from gateway.messages import wire
from gateway.messages.catalog import Catalog
from gateway.messages.decoding import catalog_of
from lampyr.collector.storage.schema import catalogs

Key = tuple[str, int]  # the gateway, and its number for the catalog

_QUERY = catalogs.select().where(
    catalogs.c.gateway.in_(sql.bindparam("gateways", expanding=True)),
    catalogs.c.number.in_(sql.bindparam("numbers", expanding=True)),
)


def find_catalogs(db: sql.Connection, keys: set[Key]) -> dict[Key, Catalog]:
    wanted = {"gateways": list({key[0] for key in keys}), "numbers": list({key[1] for key in keys})}
    return (
        {(gateway, number): _read(body) for gateway, number, body in db.execute(_QUERY, wanted)}
        if keys
        else {}
    )


@functools.lru_cache(8192)
def _read(body: bytes) -> Catalog:
    return catalog_of(msgspec.msgpack.decode(body, type=wire.CatalogBody))
