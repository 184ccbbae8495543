"""Operating modes, alarm explanations and the few signals that matter, from a machine's sensors."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge.cores.cooccurrence import CooccurrenceMatrix
    from edge.cores.firefly import FireflyClustering
    from edge.cores.gmm import GmmSelector
    from edge.modes.finder import ModeFinder
    from edge.waveforms.features import waveform_features

__all__ = ["CooccurrenceMatrix", "FireflyClustering", "GmmSelector", "ModeFinder", "waveform_features"]

# Imported on first use, so that the command line starts without numpy.
_HOMES = {
    "CooccurrenceMatrix": "edge.cores.cooccurrence",
    "FireflyClustering": "edge.cores.firefly",
    "GmmSelector": "edge.cores.gmm",
    "ModeFinder": "edge.modes.finder",
    "waveform_features": "edge.waveforms.features",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'lampyr' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
