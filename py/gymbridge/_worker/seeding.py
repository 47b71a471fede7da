"""Seeds the generators that envs use beside their own."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .layers import layers


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def seed_spaces(env: Any, seed: int) -> None:
    # With the env's own seed, a space would repeat the env's draws.
    for layer in layers(env):
        for offset, name in enumerate(("action_space", "observation_space"), 1):
            if seeder := getattr(getattr(layer, name, None), "seed", None):
                seeder(seed + offset)


@contextlib.contextmanager
def globals_untouched() -> Iterator[None]:
    """Put the global generators back as they were."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])
    if torch:
        torch.set_rng_state(states[2])
