"""`lampyr status`."""

import json
import sqlite3

import click

from gateway.outbox.database import read_only
from gateway.outbox.tables import Tables
from gateway.state.folder import state_folder
from gateway.uplinks.dispatch import OUTBOX_FILE


def status(state: str | None, as_json: bool) -> None:
    path = state_folder(state) / OUTBOX_FILE
    if not path.exists():
        raise click.ClickException(f"there is no outbox in {path.parent}; is --state the gateway's?")
    try:
        with read_only(path) as db:
            tables = Tables(db)
            uplinks = {
                name: {"backlog": tables.backlog(marks), "refused": marks.refused, "lost": marks.lost}
                for name, marks in tables.stored_marks().items()
            }
    except sqlite3.Error as error:
        raise click.ClickException(f"cannot read {path}: {error}") from error
    lines = [
        f"{name}: {each['backlog']:,} windows waiting, {each['lost']:,} lost, {each['refused']:,} messages refused"
        for name, each in uplinks.items()
    ]
    click.echo(json.dumps({"uplinks": uplinks}) if as_json else "\n".join(lines))
