"""Gymnasium wrappers that `--wrapper gymbridge.wrappers:Name` takes."""

from ._worker.wrappers import HideVelocities, ShrinkImages

__all__ = ["HideVelocities", "ShrinkImages"]
