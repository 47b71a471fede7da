"""Recognises PettingZoo's envs and ids. It imports PettingZoo only for a name that needs it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

from . import finder
from .protocol import refuse

# The namespaces of the stock ids, and the package that registers each.
_PACKAGES = dict.fromkeys(["atari", "butterfly", "classic", "sisl"], "pettingzoo") | {"mpe": "mpe2"}
_STOCK_MODULE = re.compile(r"pettingzoo\.(butterfly|classic|sisl)\.|mpe2\.")
# The client checks the actions, and the worker keeps the order of the calls.
_REDUNDANT = "OrderEnforcingWrapper", "AssertOutOfBoundsWrapper"


def _class_name(kind: type) -> str:
    """Return the name of a class, if it is PettingZoo's."""
    return kind.__name__ if kind.__module__.startswith("pettingzoo.") else ""


def is_turn_based(env: Any) -> bool:
    return "AECEnv" in map(_class_name, type(env).__mro__)


def is_game(env: Any) -> bool:
    return is_turn_based(env) or "ParallelEnv" in map(_class_name, type(env).__mro__)


def is_stock(name: str) -> bool:
    """Tell whether a resolved name is that of a game which PettingZoo or mpe2 ships."""
    spec = lookup(name.rpartition(":")[2])
    if spec and not isinstance(spec.entry_point, str):
        return spec.namespace == "mpe" and f"mpe2.{spec.name}_v{spec.version}" in sys.modules
    return bool(_STOCK_MODULE.match(spec.entry_point if spec else name))


def lookup(name: str) -> Any:
    """Return the spec of a registered id. Where a game has both APIs, Parallel is the faster."""
    if find := getattr(sys.modules.get("pettingzoo"), "spec", None):
        for api in ("parallel", "aec"):
            with contextlib.suppress(Exception):  # It has an error for each way to be missing.
                return find(api, name)
    return None


def find_spec(name: str) -> Any:
    """Return the spec of a stock id, or None if the name does not look like one."""
    if _STOCK_MODULE.match(name):
        raise refuse(f"name the game's factory too, as in {name}:env or {name}:parallel_env")
    namespace, _, rest = name.partition("/")
    if namespace not in _PACKAGES or not rest.islower() or finder.lookup(name):
        return None
    try:
        importlib.import_module(package := _PACKAGES[namespace])
    except ModuleNotFoundError:
        raise refuse(f"{name} needs the package {package}; {finder.install(package)}") from None
    if spec := lookup(name):
        return spec
    known = list(getattr(sys.modules["pettingzoo"], "aec_registry", ()))
    hint = finder.nearest(name, known) or "; name it as module:env or module:parallel_env"
    raise refuse(f"{package} has no game with the id {name!r}{hint}")


def simplified(env: Any) -> Any:
    """Return the same game without the checks and conversions that only cost time."""
    kind = _class_name(type(env))
    if kind in _REDUNDANT or kind == "parallel_to_aec_wrapper":
        return simplified(env.env)
    if kind == "aec_to_parallel_wrapper":
        while _class_name(type(env.aec_env)) in _REDUNDANT:
            env.aec_env = env.aec_env.env
        if _class_name(type(env.aec_env)) == "parallel_to_aec_wrapper":
            return simplified(env.aec_env)
        if _STOCK_MODULE.match(type(env.unwrapped).__module__):
            # The conversion has each agent observe before it acts, and discards the result.
            env.aec_env.last = functools.partial(env.aec_env.last, observe=False)
    return env


def observing(env: Any, space_of: Callable[[Any], Any], change: Callable[[Any, Any], Any]) -> Any:
    """Wrap a game so that its agents see `change(space, observation)`, in `space_of(space)`."""
    wrappers = importlib.import_module("pettingzoo.utils.wrappers")
    base: Any = wrappers.BaseWrapper if is_turn_based(env) else wrappers.BaseParallelWrapper

    def seen(agent: Any, value: Any) -> Any:
        return None if value is None else change(env.observation_space(agent), value)

    def seen_by_all(observations: Any, *rest: Any) -> Any:
        return {agent: seen(agent, value) for agent, value in observations.items()}, *rest

    wrapper = base(env)
    wrapper.observation_space = functools.cache(lambda a: space_of(env.observation_space(a)))
    if is_turn_based(env):
        wrapper.observe = lambda agent: seen(agent, env.observe(agent))
    else:
        wrapper.reset = lambda *args, **kwargs: seen_by_all(*env.reset(*args, **kwargs))
        wrapper.step = lambda actions: seen_by_all(*env.step(actions))
    return wrapper
