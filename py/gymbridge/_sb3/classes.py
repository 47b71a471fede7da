"""Tells the classes of PyTorch and Stable-Baselines3 by name, so that neither need be installed."""

from __future__ import annotations

_PACKAGES = "torch", "stable_baselines3", "sb3_contrib"


def stock_name(cls: type) -> str:
    """Return the name of a class of those packages, and "" for any other, even a subclass."""
    return cls.__name__ if cls.__module__.partition(".")[0] in _PACKAGES else ""


def kind(value: object) -> str:
    """Return the `stock_name` of a value's class."""
    return stock_name(type(value))


def ancestors(value: object) -> list[str]:
    """Return the stock classes that a value is an instance of, the nearest first."""
    return [name for cls in type(value).__mro__ if (name := stock_name(cls))]


def full_name(value: object) -> str:
    """Return the name of a value's class for a message."""
    return kind(value) or f"{type(value).__module__}.{type(value).__qualname__}"
