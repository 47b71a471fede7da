"""Deep reinforcement learning in Go, from Python.

Each name is imported on first use, so a program needs only the packages of what it uses.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import wrappers as wrappers
    from ._atari import make_atari as make_atari
    from ._client import make as make
    from ._client import make_vec as make_vec
    from ._client.learner import Learner as Learner
    from ._policy import Policy as Policy
    from ._sb3 import from_sb3 as from_sb3
    from ._train import Comparison as Comparison
    from ._train import Diagnosis as Diagnosis
    from ._train import Estimate as Estimate
    from ._train import Evaluation as Evaluation
    from ._train import Event as Event
    from ._train import Study as Study
    from ._train import Sweep as Sweep
    from ._train import compare as compare
    from ._train import diagnose as diagnose
    from ._train import estimate as estimate
    from ._train import evaluate as evaluate
    from ._train import resume as resume
    from ._train import sweep as sweep
    from ._train import train as train
    from ._train import tune as tune
    from ._worker.protocol import BridgeError as BridgeError

# Each public name, and the module that defines it.
_EXPORTS = {
    "BridgeError": "_worker.protocol",
    "Comparison": "_train",
    "Diagnosis": "_train",
    "Estimate": "_train",
    "Evaluation": "_train",
    "Event": "_train",
    "Learner": "_client.learner",
    "Policy": "_policy",
    "Study": "_train",
    "Sweep": "_train",
    "compare": "_train",
    "diagnose": "_train",
    "estimate": "_train",
    "evaluate": "_train",
    "from_sb3": "_sb3",
    "make": "_client",
    "make_atari": "_atari",
    "make_vec": "_client",
    "resume": "_train",
    "sweep": "_train",
    "train": "_train",
    "tune": "_train",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return import_module(".wrappers", __name__)
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS, "wrappers"})
