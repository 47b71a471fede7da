"""Seeds the random generators that envs use beside their own."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import importlib.machinery
import json
import os
import pickle
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .layers import layers

# Many simulators written in C take a seed as a signed 32-bit integer.
INT32_SEEDS = 1 << 31


def derive(*parts: object) -> int:
    """Return a 32-bit seed that depends on all the parts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "little")


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Replace an attribute for a while."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def globals_state() -> bytes:
    """Return a value that changes with each draw from a global generator."""
    torch = sys.modules.get("torch")
    of_torch = torch and bytes(torch.get_rng_state().tolist())
    return pickle.dumps((random.getstate(), np.random.get_state(), of_torch))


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


def _digest(state: Any) -> int:
    return derive(json.dumps(state, default=lambda array: array.tolist()))


class Generator:
    """A generator of Python's or NumPy's, and the state in which it was found."""

    def __init__(self, generator: Any, entropy: Entropy) -> None:
        self._generator = generator
        self._found = self._state()
        self.key = _digest(self._found)  # equal for generators in one state
        self.supplied = entropy.seed_of(generator)  # None if the env's code passed a seed

    def _state(self) -> Any:
        own = self._generator
        return own.getstate() if isinstance(own, random.Random) else own.state

    def has_moved(self) -> bool:
        return _digest(self._state()) != self.key

    def is_unused(self) -> bool:
        """Tell whether it holds one of the supplied seeds, from which nothing was drawn."""
        own = self._generator
        if isinstance(own, random.Random):
            return bool(self.supplied) and random.Random(self.supplied).getstate() == self._found
        if own._seed_seq is None:  # RandomState(42) takes a seed of ours, and discards it
            return True
        fresh = self.supplied and type(own)(own._seed_seq).state
        return _digest(fresh) == self.key

    def rewind(self) -> None:
        if isinstance(self._generator, random.Random):
            self._generator.setstate(self._found)
        else:
            self._generator.state = self._found

    def seed(self, seed: int) -> None:
        own, seed = self._generator, derive(seed, self.key)  # so that two never share a stream
        if isinstance(own, random.Random):
            own.seed(seed)
        else:
            own.state = type(own)(seed).state


class Entropy:
    """Gives reproducible seeds to the generators that are created without one.

    os.urandom, secrets and uuid stay random, since envs use them for keys and unique names.
    """

    def __init__(self, seed: int) -> None:
        self._seed, self._pid = seed, os.getpid()
        self._calls = collections.Counter[object]()
        self._of_python: dict[random.Random, int | None] = {}
        self.given: list[int] = []

    def seed_of(self, generator: Any) -> int | None:
        """Return the seed that a generator has from here, if any."""
        if isinstance(generator, random.Random):
            return self._of_python.get(generator)
        seed = getattr(generator._seed_seq, "entropy", None)
        return seed if type(seed) is int and seed in self.given else None

    def _next(self) -> int | None:
        """Return the seed for the calling code, or None if it is to get a random one."""
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(2))]
        modules = [frame.f_globals.get("__name__", "") for frame in frames]
        at = next(i for i, module in enumerate(modules) if module not in ("random", __name__))
        # The standard library names temporary files, and a forked child has a life of its own.
        if modules[at] in sys.stdlib_module_names or os.getpid() != self._pid:
            return None
        # Only the first copy runs a constructor's imports, so they must not shift its draws.
        caller = frames[at].f_code.co_name, any(m.startswith("importlib") for m in modules)
        self._calls[caller] += 1
        self.given.append(derive(self._seed, caller, self._calls[caller]))
        return self.given[-1]

    @contextlib.contextmanager
    def supplied(self) -> Iterator[None]:
        source: Any = np.random.bit_generator
        randbits, seed = source.randbits, random.Random.seed
        shared: Any = getattr(random.random, "__self__", None)

        def for_numpy(bits: int) -> int:
            return self._next() or int(randbits(bits))

        def for_python(generator: random.Random, a: Any = None, version: int = 2) -> None:
            self._of_python[generator] = given = self._next() if a is None else None
            seed(generator, given or a, version)

        with (
            patched(source, "randbits", for_numpy),
            patched(random.Random, "seed", for_python),
            patched(random, "seed", lambda *args, **kwargs: shared.seed(*args, **kwargs)),
        ):
            yield


@contextlib.contextmanager
def globals_seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, and PyTorch's also if it is only imported meanwhile."""

    class Finder:
        def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
            spec: Any = importlib.machinery.PathFinder.find_spec(name) if name == "torch" else None
            if spec and spec.origin:
                run = spec.loader.exec_module
                spec.loader.exec_module = lambda torch: (run(torch), torch.manual_seed(seed))
            return spec

    seed_globals(seed)
    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class Reset:
    """The reset of one copy of an env. A seed reaches every generator that the copy draws from."""

    def __init__(self, env: Any, generators: list[Generator], seed_range: int = 0) -> None:
        self._env, self._generators, self._range = env, generators, seed_range
        self._reset: Callable[..., Any] = (
            env.reset
        )  # now, since a vector's copy gets this in its place

    def __call__(self, *, seed: int | None = None, **options: Any) -> Any:
        if seed is None:
            return self._reset(**options)
        self.seed_generators(seed)
        seed = seed % self._range if self._range else seed
        if seed >= INT32_SEEDS:
            try:
                return self._reset(seed=seed, **options)
            except (TypeError, OverflowError):  # how C bindings refuse it
                pass
            except RuntimeError as error:
                if "Unable to cast" not in str(error):  # how pybind11 refuses it inside a dict
                    raise
        return self._reset(seed=seed % INT32_SEEDS, **options)

    def seed_generators(self, seed: int) -> None:
        seed_globals(seed)
        for generator in self._generators:
            generator.seed(seed)
        # With the env's own seed, a space would repeat the env's draws.
        for layer in layers(self._env):
            for offset, name in enumerate(("action_space", "observation_space"), 1):
                if seeder := getattr(getattr(layer, name, None), "seed", None):
                    seeder(seed + offset)

    def is_too_large(self, seed: int, **options: Any) -> bool:
        """After a failed reset, tell whether a small seed works where that seed fails again."""

        def works(seed: int) -> bool:
            with contextlib.suppress(Exception):
                self(seed=seed, **options)
                return True
            return False

        return (works(0) or works(1)) and not works(seed)
