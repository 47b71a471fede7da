"""Keeps each peer warm in a process of its own, and times stretches of its work."""

import dataclasses
import multiprocessing
import os
import pkgutil
import time
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from typing import Protocol

from bench import machine
from bench.ours import BenchError, Settings, UpdateRates

# Settings that no peer here passes on. Any other value would make the sides differ.
ASSUMED = {
    "lr_schedule": "constant",
    "normalize_obs": False,
    "normalize_reward": False,
    "double_q": False,
    "baseline": "mlp",
    "use_sde": False,
    "dueling": False,
    "prioritized_replay": False,
}


class Peer(Protocol):
    """Made from the settings, with any steps before learning_starts already taken."""

    def advance(self, steps: int) -> None: ...

    def updates(self) -> tuple[int, int]:
        """Finishes all work. Returns the optimiser steps of the value network and the policy."""


@dataclasses.dataclass(frozen=True)
class Stretch:
    speed: float
    updates: UpdateRates
    megabytes: float


class Process:
    """Runs the peer called "module:Class" in this package."""

    def __init__(self, peer: str, settings: Settings, round_steps: int, threads: int) -> None:
        for key, value in ASSUMED.items():
            if settings.get(key, value) != value:
                raise BenchError(f"the peers assume {key}={value}; teach bench/peers the new value")
        self.threads, self._round = threads, round_steps
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._ready = self._pool.submit(_start, peer, settings, round_steps, threads)

    def wait_until_warm(self) -> None:
        self._ready.result()

    def stretch(self, seconds: float) -> Stretch:
        return self._pool.submit(_stretch, self._round, seconds).result()

    def close(self) -> None:
        self._pool.shutdown()


_peer: Peer


def _start(name: str, settings: Settings, round_steps: int, threads: int) -> None:
    global _peer
    # Both come before the import. PyTorch goes by the variable, and XLA by the affinity.
    os.environ.update(OMP_NUM_THREADS=str(threads), JAX_PLATFORMS="cpu")
    os.sched_setaffinity(0, machine.CPUS[-threads:])
    os.dup2(2, 1)  # stdout is for the tables
    if settings["env"] == "HalfCheetah-v5":  # MuJoCo warns about its model for each copy
        pkgutil.resolve_name("mujoco:set_mju_user_warning")(lambda _: None)
    _peer = pkgutil.resolve_name(f"{__name__}.{name}")(settings)
    _peer.advance(round_steps)  # compiles whatever is jitted
    _peer.updates()


def _stretch(round_steps: int, seconds: float) -> Stretch:
    before, steps, start = _peer.updates(), 0, time.perf_counter()
    # Stops at the whole round that is nearest to the time asked for.
    while not steps or (time.perf_counter() - start) * (1 + round_steps / steps / 2) < seconds:
        _peer.advance(round_steps)
        steps += round_steps
    after = _peer.updates()
    elapsed = time.perf_counter() - start
    value, policy = (Fraction(a - b, steps) for a, b in zip(after, before, strict=True))
    return Stretch(steps / elapsed, (value, policy), machine.peak_megabytes(os.getpid()))
