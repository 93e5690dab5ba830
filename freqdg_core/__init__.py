"""Deep Frequency Filtering and Frequency Decomposition for domain generalization."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freqdg_core.bands import BandDecomposition
    from freqdg_core.dff import DFF
    from freqdg_core.ffc import FFC
    from freqdg_core.own.fitting import fit
    from freqdg_core.own.model import load
    from freqdg_core.resnet import dff_resnet, fade, graft
    from freqdg_core.retrieval import retrieval_metrics

__all__ = [
    "DFF",
    "FFC",
    "BandDecomposition",
    "dff_resnet",
    "fade",
    "fit",
    "graft",
    "load",
    "retrieval_metrics",
]
_HOMES = (
    "dff",
    "ffc",
    "bands",
    "resnet",
    "resnet",
    "own.fitting",
    "resnet",
    "own.model",
    "retrieval",
)


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `freqdg --help` and an idle `dvc repro` need not spend.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[__all__.index(name)]}"), name)
