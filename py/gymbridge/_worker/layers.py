"""The wrappers around an env: adding those asked for, and looking through those it has."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

from . import arguments, finder
from .protocol import refuse

# We check and count for ourselves, at less cost.
_REDUNDANT = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
# The wrappers that normalise by running statistics, and the attributes in which they keep those.
_NORMALIZERS = {"NormalizeObservation", "NormalizeReward", "VecNormalize"}
_STATISTICS = {"obs_rms", "return_rms", "ret_rms"}


class Wrapper:
    """A wrapper class or function, with its keyword arguments."""

    def __init__(self, name: str, args: dict[str, Any]) -> None:
        if name.lower().endswith(".py"):
            raise refuse(f"name the wrapper's class or function too, as in {name}:MyWrapper")
        where, _, what = name.rpartition(":" if ":" in name else ".")
        try:
            if where == "gymbridge.wrappers":  # a worker has them without the package
                module = sys.modules[f"{__package__}.wrappers"]
            else:
                module, where = finder.import_source(where)
            found = getattr(module, what, None)
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            raise refuse(f"the wrapper {name} cannot be imported: {error}") from None
        if not callable(found):
            hint = finder.nearest(what, [k for k, v in vars(module).items() if callable(v)])
            raise refuse(f"{where} has no wrapper named {what!r}{hint}")
        self.name, self.args = f"{where}:{what}", args
        self._wrap: Callable[..., Any] = found
        self._parameters = arguments.parameters_of(found)
        try:
            if self._parameters:
                inspect.signature(found).bind(None, **args)
        except TypeError as error:
            takes = ", ".join(arguments.named(self._parameters)[1:]) or "none"
            raise refuse(
                f"the wrapper {name} does not take its arguments ({error}); it has: {takes}. "
                f"Give them as in --wrapper '{name}: {{KEY: VALUE}}'"
            ) from None

    def __call__(self, env: Any) -> Any:
        wrapped = self._wrap(env, **arguments.fitted(self.args, self._parameters, {}))
        if not hasattr(wrapped, "step"):
            raise refuse(f"the wrapper {self.name} gave a {type(wrapped).__name__}, not an env")
        return wrapped


def layers(env: Any) -> Iterator[Any]:
    """Yield an env's wrappers from the outermost in, and then the env itself."""
    seen = set()
    while hasattr(env, "step") and id(env) not in seen:
        yield env
        seen.add(id(env))
        held = getattr(env, "__dict__", {})
        env = held.get("env", held.get("aec_env"))  # The second is that of PettingZoo's conversion.


def methods(env: Any, name: str) -> list[Callable[..., Any]]:
    """Return the method of that name of each layer that has one, the outermost first."""
    found = (getattr(layer, name, None) for layer in layers(env))
    return list(dict.fromkeys(method for method in found if callable(method)))


def normalizers(objects: list[Any]) -> set[str]:
    """Return the names of the wrappers among `objects` that keep updating their statistics."""
    kinds = {k for k in set(map(type, objects)) if any("step" in vars(base) for base in k.__mro__)}
    found = set()
    for item in (item for item in objects if type(item) in kinds):
        state = getattr(item, "__dict__", {})
        named = any(base.__name__ in _NORMALIZERS for base in type(item).__mro__)
        is_on = state.get("_update_running_mean", True) and state.get("training", True)
        if is_on and (named or _updates_statistics(item, state)):
            found.add(type(item).__name__)
    return found


def _updates_statistics(wrapper: Any, state: dict[str, Any]) -> bool:
    """Tell whether a wrapper holds statistics with an `update` method that its code calls."""
    held = (state[name] for name in _STATISTICS & set(state))
    if not any(hasattr(value, "update") for value in held):
        return False
    own = (base for base in type(wrapper).__mro__ if base.__module__ != "gymnasium.core")
    functions = (f for base in own for f in vars(base).values() if inspect.isfunction(f))
    return any("update" in f.__code__.co_names for f in functions if f.__name__ != "__init__")


def lacks(env: Any, name: str) -> bool:
    """Tell whether an env has no such method, or only the stub that gymnasium.Env gives it."""
    *outer, own = [getattr(layer, name, None) for layer in list(layers(env)) or [env]]
    if any(not str(getattr(m, "__module__", "")).startswith("gymnasium.") for m in outer):
        return False  # a wrapper of the user's may supply it
    return own is None or getattr(own, "__func__", None) is getattr(gymnasium.Env, name)


@dataclasses.dataclass
class Loaded:
    """One env, less the wrappers whose work the worker does."""

    env: Any
    cutoff: int  # where the worker must truncate; 0 for never
    max_steps: int  # also counts a limit deeper inside
    reward_threshold: float | None
    generators: list[Any] = dataclasses.field(default_factory=list)  # for a seeded reset to reach


def unwrap(env: Any, limit: int | None) -> Loaded:
    """Shed the redundant wrappers. A `limit` replaces all those that the env came with."""
    threshold = None
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        threshold = float(env.unwrapped.spec.reward_threshold)
    outer, inner = [], []
    while type(env) in _REDUNDANT:
        if type(env) is wrappers.TimeLimit:
            outer.append(env._max_episode_steps)
        env = env.env
    layer = env
    while isinstance(layer, gymnasium.Wrapper):
        if isinstance(layer, wrappers.TimeLimit):
            if limit is None:
                inner.append(layer._max_episode_steps)
            else:
                layer._max_episode_steps = sys.maxsize
        layer = layer.env
    if limit is not None:
        outer = [limit]
    if threshold is not None and not math.isfinite(threshold):
        threshold = None
    return Loaded(env, int(min(outer, default=0)), int(min(outer + inner, default=0)), threshold)


def wrap(loaded: Loaded, added: list[Wrapper]) -> Loaded:
    """Add wrappers outside the step limit, as around what gymnasium.make returns."""
    if not added:
        return loaded
    env = wrappers.TimeLimit(loaded.env, loaded.cutoff) if loaded.cutoff else loaded.env
    for wrapper in added:
        env = wrapper(env)
    result = unwrap(env, None)
    if result.max_steps == sys.maxsize:  # a limit that was removed
        result.max_steps = 0
    return result
