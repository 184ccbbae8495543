"""`lampyr modes`."""

import time
from pathlib import Path
from typing import Any

import click

from edge.model import Model, Order
from gateway.decoding.names import clean
from gateway.state.folder import FolderInUse, FolderLock
from gateway.state.models import ModelStore
from lampyr.commands.state import enter_state_folder
from lampyr.reports.terminal.gateway import mode_list

_PATIENCE_S = 10


def modes(action: Any, mode: int | None, name: str, node: str | None, state: str | None) -> None:
    folder = enter_state_folder(state)
    store = ModelStore(folder)
    models = store.load_all()
    if not models:
        raise click.ClickException(f"nothing has been learned in {folder} yet; is --state the gateway's?")
    if node not in models and (node or (action != "list" and len(models) > 1)):
        raise click.ClickException(f"give --node as one of: {', '.join(models)}")
    if (action in ("accept", "name")) != (mode is not None) or (action == "name" and not name):
        raise click.UsageError(
            "accept takes a mode, name takes a mode and a name, and the others take neither"
        )
    if action != "list":
        node = node or next(iter(models))
        _deliver(folder, store, node, models[node], Order(action, mode, clean(name)))
        models = store.load_all()
    for each in [node] if node else models:
        click.echo(mode_list(each, models[each]))


def _deliver(folder: Path, store: ModelStore, node: str, model: Model, order: Order) -> None:
    """Change the stored model, or if a gateway is running, have it do so."""
    try:
        model.obey(order)
    except ValueError as error:
        raise click.ClickException(f"{node}: {error}") from error
    try:
        with FolderLock(folder):
            if not store.save(node, model):
                raise click.ClickException("nothing was changed")
    except FolderInUse:
        posted, deadline = store.post(node, order), time.monotonic() + _PATIENCE_S
        while posted.exists():
            if time.monotonic() > deadline:
                raise click.ClickException(
                    "the gateway is busy; it will carry this out when it can"
                ) from None
            time.sleep(0.05)
