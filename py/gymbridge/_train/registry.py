"""Finds the ids that this program has registered, which a new process would lack."""

from __future__ import annotations

import dis
import functools
import inspect
import re
import subprocess
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any


def _without_addresses(text: str) -> str:
    return re.sub(r" at 0x\w+", "", text)


@functools.cache
def _specs_after(imports: str) -> set[str]:
    ask = f"import {imports}\nfor spec in gymnasium.registry.values(): print(ascii(spec))"
    fresh = subprocess.run([sys.executable, "-c", ask], capture_output=True)
    return set(_without_addresses(fresh.stdout.decode(errors="replace")).splitlines())


def specs() -> dict[str, Any]:
    """Return the specs, by id, that are not Gymnasium's own."""
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        return {}
    own = _specs_after("gymnasium")
    return {
        id: s for id, s in gymnasium.registry.items() if _without_addresses(ascii(s)) not in own
    }


def workers_lack(id: str) -> bool:
    """Report whether an id means something here that it would not in a worker."""
    registered = id in getattr(sys.modules.get("gymnasium"), "registry", ())
    spec = specs().get(id) if registered else None
    if spec is None:
        return False
    from .._worker.atari import is_game

    # A worker imports the games when it needs them.
    return not is_game(spec) or _without_addresses(ascii(spec)) not in _specs_after(
        "ale_py, gymnasium"
    )


def own_game(id: str) -> Callable[..., Any] | None:
    """Return the factory of a game that is in PettingZoo's registry, but is no stock one."""
    if "pettingzoo" not in sys.modules:
        return None
    from .._worker import zoo

    spec = zoo.lookup(id)
    return spec.make if spec and not zoo.is_stock(spec.id) else None


def made_by(factory: Callable[..., Any]) -> str | None:
    """Return the id of a factory that does no more than gymnasium.make(id, …), without a call."""
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        return None
    if isinstance(factory, functools.partial):
        makes, values = factory.func is gymnasium.make, factory.args
    elif inspect.isfunction(factory):
        code, values = factory.__code__, _referred_to(factory)
        calls = sum(op.opname.startswith("CALL") for op in dis.get_instructions(code))
        by_module = "make" in code.co_names and any(v is gymnasium for v in values)
        makes = calls == 1 and (by_module or any(v is gymnasium.make for v in values))
    else:
        return None
    ids = {value for value in values if isinstance(value, str) and value in gymnasium.registry}
    return ids.pop() if makes and len(ids) == 1 else None


def game_made_by(factory: Callable[..., Any]) -> str | None:
    """Return the id of a PettingZoo factory, since they are all called env or par_fn."""
    games = sys.modules.get("pettingzoo")
    for api in ("parallel", "aec"):
        for id, spec in getattr(games, f"{api}_registry", {}).items():
            module, _, name = str(spec.entry_point).partition(":")
            if factory in (spec.entry_point, getattr(sys.modules.get(module), name, None)):
                return str(id)
    return None


def class_made_by(factory: Callable[..., Any]) -> str | None:
    """Return the name of the one env class that a lambda or a partial refers to, without a call."""
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        return None
    while isinstance(factory, functools.partial):
        factory = factory.func
    values = _referred_to(factory) if inspect.isfunction(factory) else (factory,)
    games = sys.modules.get("pettingzoo")
    kinds = (gymnasium.Env, games.AECEnv, games.ParallelEnv) if games else gymnasium.Env
    names = {
        value.__name__
        for value in values
        if isinstance(value, type)
        and issubclass(value, kinds)
        and not issubclass(value, gymnasium.Wrapper)
        and not value.__module__.startswith("pettingzoo.utils.")
    }
    return names.pop() if len(names) == 1 else None


def _referred_to(function: FunctionType) -> tuple[Any, ...]:
    """Return a function's constants, the variables that it reads, and what it reads in modules."""
    names = function.__code__.co_names
    variables = (
        *(function.__globals__.get(name) for name in names),
        *(cell.cell_contents for cell in function.__closure__ or ()),
    )
    modules = [vars(value) for value in variables if inspect.ismodule(value)]
    classes = [m[name] for m in modules for name in names if isinstance(m.get(name), type)]
    return (*function.__code__.co_consts, *variables, *classes)
