"""Turns a Stable-Baselines3 model into a policy file."""

from .convert import from_sb3

__all__ = ["from_sb3"]
