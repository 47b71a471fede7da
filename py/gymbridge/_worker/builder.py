"""Calls an env's constructor so that every copy is the same task, with episodes of its own.

The constructor draws from generators that are in the same state each time. Afterwards, they get
the copy's own seed, unless the env's code chose theirs. To find them, and wrappers at any depth,
it lists the objects that are new.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from . import seeding
from .layers import layers, normalizers

_VECTORS = gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv

# What a constructor returned, and the generators that a seeded reset must reach.
Built = tuple[Any, list[seeding.Generator]]


class Builder:
    """Makes the copies of one env. With no task seed, each copy draws its own task."""

    def __init__(self, task_seed: int | None) -> None:
        self._task_seed = task_seed
        self._entropy: seeding.Entropy | None = None  # of the latest stage
        # What several copies may draw from, such as a module's generator or a class's space.
        self._shared: list[seeding.Generator] = []
        self._unseeded_spaces: list[Any] = []
        # For the key of a generator that the constructor seeded, whether that seed was drawn.
        self._drawn: dict[int, bool] = {}
        self.normalizers: set[str] = set()
        self.drew = False  # whether a constructor drew numbers that the task seed fixed

    def __reduce__(self) -> tuple[Any, ...]:
        return Builder, (self._task_seed,)  # a spawned process shares nothing

    @contextlib.contextmanager
    def importing(self, seed: int | None) -> Iterator[None]:
        """Surround the import of the env's code, since a module may draw too."""
        with _listing_new_objects(), self._drawing(seed, "import"):
            yield
            self._share(_take_new_objects())

    def build(self, create: Callable[[], Any], seed: int | None, stage: str = "") -> Built:
        """Call `create`. A `stage` that follows the env's own constructor gets other draws."""
        with _listing_new_objects(), contextlib.ExitStack() as hooks:
            for kind in _VECTORS:
                hooks.enter_context(seeding.patched(kind, "__init__", self._hook(kind, seed)))
            return self._build(create, seed, stage)

    def _build(self, create: Callable[[], Any], seed: int | None, stage: str) -> Built:
        result, made, drew = self._call(create, seed, stage)
        if self._task_seed is None:
            return result, []
        unknown = {g.key for g in made if not g.supplied} - set(self._drawn)
        if drew and unknown and not stage:
            # default_rng(42) looks like default_rng(random.getrandbits(32)), but for another task.
            _close(result)
            self._drawn |= dict.fromkeys(unknown, False)
            with contextlib.suppress(Exception):
                result, other, _ = self._call(create, seed, "other task")
                self._drawn |= dict.fromkeys(unknown - {g.key for g in other}, True)
                _close(result)
            result, made, _ = self._call(create, seed, stage)
        ours = [g for g in made + self._shared if g.supplied or self._drawn.get(g.key)]
        seed = random.SystemRandom().getrandbits(32) if seed is None else seed
        seeding.seed_globals(seed)
        for generator in ours:
            generator.seed(seed)
        return result, ours

    def _call(
        self, create: Callable[[], Any], seed: int | None, stage: str
    ) -> tuple[Any, list[seeding.Generator], bool]:
        """Return what `create` does, its new generators, and whether it drew from the task's."""
        made: list[seeding.Generator] = []
        with self._drawing(seed, stage) as entropy:
            before = seeding.globals_state()
            try:
                result = create()
                objects = _take_new_objects()
                made = _generators(objects, entropy)
            finally:
                # The copies in a vector env have had stages of their own.
                drew = (
                    entropy is not None
                    and entropy is self._entropy
                    and (
                        seeding.globals_state() != before
                        or len(entropy.given) > sum(g.is_unused() for g in made)
                        or any(g.has_moved() for g in self._shared if g.supplied)
                    )
                )
                self.drew |= drew
        self.normalizers |= normalizers([*objects, *layers(result)])
        return result, made, drew

    @contextlib.contextmanager
    def _drawing(self, seed: int | None, stage: str) -> Iterator[seeding.Entropy | None]:
        """Put all generators in the task's state."""
        if self._task_seed is None:
            if seed is not None and stage != "wrappers":
                seeding.seed_globals(seed)
            yield None
            return
        for generator in self._shared:
            if generator.supplied or stage != "wrappers":
                generator.rewind()
        for space in self._unseeded_spaces:
            space._np_random = None
        task = seeding.derive(self._task_seed, stage) if stage else self._task_seed
        entropy = self._entropy = seeding.Entropy(task)
        with seeding.globals_seeded(task), entropy.supplied():
            yield entropy

    def _share(self, objects: list[Any]) -> None:
        self._shared += _generators(objects, self._entropy)
        spaces = _instances(objects, gymnasium.Space)
        self._unseeded_spaces += [s for s in spaces if vars(s).get("_np_random", 0) is None]

    def _hook(self, kind: type[Any], seed: int | None) -> Callable[..., None]:
        """Return a constructor for a vector of single envs, whose copies this builder makes."""
        original = kind.__init__

        @functools.wraps(original)
        def construct(vector: Any, env_fns: Any, *args: Any, **kwargs: Any) -> None:
            self._share(_take_new_objects())
            _send_worker_along()
            makers = [
                functools.partial(self._build_inner, make, seed, index)
                for index, make in enumerate(env_fns)
            ]
            original(vector, makers, *args, **kwargs)

        return construct

    def _build_inner(self, create: Callable[[], Any], seed: int | None, index: int) -> Any:
        gc.freeze()
        own = None if seed is None else seeding.derive(seed, index)
        env, generators = self._build(create, own, "")
        env.reset = seeding.Reset(env, generators)  # the only way into a child process
        return env


@contextlib.contextmanager
def _listing_new_objects() -> Iterator[None]:
    gc.freeze()  # which hides all older objects from gc.get_objects, at no cost
    try:
        yield
    finally:
        gc.unfreeze()


def _take_new_objects() -> list[Any]:
    objects = gc.get_objects()
    gc.freeze()
    return objects


def _instances(objects: list[Any], *kinds: type) -> list[Any]:
    """Filter by type alone, since isinstance would wake lazy proxies."""
    wanted = {kind for kind in set(map(type, objects)) if issubclass(kind, kinds)}
    return [item for item in objects if type(item) in wanted]


def _close(env: Any) -> None:
    if hasattr(env, "close"):
        env.close()


def _generators(objects: list[Any], entropy: seeding.Entropy | None) -> list[seeding.Generator]:
    if entropy is None:
        return []
    found = _instances(objects, random.Random, np.random.BitGenerator)
    # tempfile must keep its random names.
    names = getattr(sys.modules.get("tempfile"), "_name_sequence", None)
    spared = getattr(names, "_rng", None)
    return [
        seeding.Generator(item, entropy)
        for item in found
        if item is not spared and not isinstance(item, random.SystemRandom)
    ]


def _send_worker_along() -> None:
    """Have pickles hold the worker's code, which a spawned process cannot import."""
    if __package__ and not hasattr(package := sys.modules[__package__], "__file__"):
        import cloudpickle  # Gymnasium requires it

        cloudpickle.register_pickle_by_value(package)
