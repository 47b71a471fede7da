"""From a name and arguments to envs."""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs import registration

from . import arguments, atari, finder, layers, pools, zoo
from .batch import is_batch
from .builder import Builder, Built
from .protocol import BridgeError, refuse
from .request import Open

HEADLESS_FIX = (
    "to render without a display, MuJoCo needs OSMesa (apt install libosmesa6; "
    "MUJOCO_GL=osmesa) or a working EGL (MUJOCO_GL=egl)"
)
_LIMIT = "max_episode_steps"
_EXTRAS = {"mujoco": "mujoco", "box2d": "box2d", "phys2d": "jax", "tabular": "jax"}
_COUNT = "num_envs"
_METHODS = {
    "reset": "reset(self, *, seed=None, options=None), which returns (observation, info)",
    "step": "step(self, action), which returns (observation, reward, terminated, truncated, info)",
}
# What other libraries' envs derive from, by the start of its module and its name.
_FOREIGN = {
    ("stable_baselines3", "VecEnv"): "a Stable-Baselines3 VecEnv; name the single env that it is "
    "made from, and give --envs. In place of VecNormalize set normalize_obs and normalize_reward, "
    "and in place of VecFrameStack give --frame-stack",
    ("ray", "MultiAgentEnv"): "a MultiAgentEnv of RLlib's; name the PettingZoo env inside it, or "
    "write a pettingzoo.ParallelEnv around it",
    ("dm_env", "Environment"): "a dm_env; wrap it in shimmy.DmControlCompatibilityV0",
}


class Source:
    """What a name stands for: a registered env, or a class or factory."""

    def __init__(self, request: Open) -> None:
        self.id, self._request = request.env, request
        self._args = dict(request.args)
        self._limit = _step_limit(self._args.pop(_LIMIT, None))
        self._spec: registration.EnvSpec | None = None
        self.atari: atari.Recipe | None = None
        self.vector_recipe: atari.Recipe | None = None  # of a vector env that preprocesses games
        self._can_draw = _choose_gl(request.render, request.env)
        self.builder = Builder(request.task_seed)
        with self.builder.importing(request.seeds[0] if request.seeds else None):
            try:
                self._creator = self._resolve(request.env)
            except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
                raise self._missing(error) from None
            given = request.wrappers
            self.wrappers = [layers.Wrapper(w["name"], w.get("args") or {}) for w in given]
        if (self.atari or zoo.is_stock(self.id)) and not self.wrappers:
            self.builder = Builder(None)  # a game draws only the seed that its reset replaces
        self._parameters = arguments.parameters_of(self._creator)
        self._open_ended = any(p.kind is p.VAR_KEYWORD for p in self._parameters.values())

    @property
    def is_stock(self) -> bool:
        """Whether all of the env's code is Gymnasium's, ale-py's or PettingZoo's."""
        entry = str(self._spec and self._spec.entry_point)
        stock = entry.startswith(("gymnasium.envs.", "ale_py.")) or zoo.is_stock(self.id)
        return stock and not self.wrappers

    @property
    def is_one_task(self) -> bool:
        """Whether the request means all copies to be the same task."""
        numbered = arguments.for_copy(self._args, 0) != arguments.for_copy(self._args, 1)
        return self._request.task_seed is not None and not numbered

    def _resolve(self, name: str) -> Callable[..., Any]:
        where, _, what = name.rpartition(":")
        if name.lower().endswith(".py"):
            raise refuse(f"name the env's class or factory too, as in {name}:MyEnv")
        if not where and (game := zoo.find_spec(what)):
            return self._registered_game("", game)
        if not where:
            return self._registered("", finder.find_spec(what))
        before = set(gymnasium.registry) if where.lower().endswith(".py") else set()
        module, resolved = finder.import_source(where)
        self.id, own_ids = f"{resolved}:{what}", set(gymnasium.registry) - before
        spec = finder.lookup(what)
        found = getattr(module, what, None)
        if not callable(found) and not spec and (game := zoo.lookup(what)):
            return self._registered_game(f"{resolved}:", game)
        if not callable(found) and not spec and not where.lower().endswith(".py"):
            spec = finder.search_package(where, what)
            own_ids = set(gymnasium.registry)
        if spec and spec.id in own_ids and (spec.id == what or not callable(found)):
            return self._registered(self.id.removesuffix(what), spec)
        if not callable(found):
            names = [key for key, value in vars(module).items() if callable(value)]
            hint = finder.nearest(what, names + sorted(own_ids))
            raise refuse(f"{where} has no env class, factory or id named {what!r}{hint}")
        return found  # type: ignore[no-any-return]

    def _registered_game(self, prefix: str, spec: Any) -> Callable[..., Any]:
        self.id, entry = prefix + spec.id, spec.entry_point
        cycles = {"max_cycles": spec.max_cycles} if spec.max_cycles not in (None, -1) else {}
        self._args = cycles | spec.kwargs | self._args
        return registration.load_env_creator(entry) if isinstance(entry, str) else entry

    def _registered(self, prefix: str, spec: registration.EnvSpec) -> Callable[..., Any]:
        self.id = prefix + spec.id
        if atari.is_game(spec):
            try:
                self.atari = atari.take_recipe(spec, self._args)
            except ValueError as error:
                raise refuse(f"{self.id}: {error}") from None
        if self._limit is not None and not self.atari:  # whose limit counts steps, not frames
            spec = dataclasses.replace(spec, max_episode_steps=self._limit or None)
        self._spec = spec
        entry: Any = spec.entry_point
        if entry is None:  # it is registered only as a vector env
            limit = {_LIMIT: spec.max_episode_steps} if spec.max_episode_steps else {}
            self._spec, self._limit = None, None
            self._args, entry = {**spec.kwargs, **limit, **self._args}, spec.vector_entry_point
        return registration.load_env_creator(entry) if isinstance(entry, str) else entry

    def _missing(self, error: BaseException) -> BridgeError:
        entry = str(self._spec.entry_point) if self._spec else ""
        family = re.match(r"gymnasium\.envs\.(\w+)", entry)
        module = getattr(error, "name", None)
        if family and family[1] in _EXTRAS:
            fix = finder.install(f"gymnasium[{_EXTRAS[family[1]]}]")
            return refuse(f"{self.id} needs a package that cannot be imported ({error}); {fix}")
        if isinstance(error, ModuleNotFoundError) and module:
            return refuse(
                f"{self.id} needs the module {module}, which is neither installed for "
                f"{sys.executable} nor in {os.getcwd()}"
            )
        return refuse(f"{self.id} cannot be imported: {error}")

    def make(self, index: int) -> layers.Loaded:
        """Create the worker's copy of that index, or a vector env that stands for them all."""
        seeds = self._request.seeds
        seed = seeds[index] if seeds else None
        env, generators = self._construct(self._arguments(index), seed)
        try:
            if self.wrappers:
                wrapped, more = self.builder.build(lambda: self._finish(env), seed, "wrappers")
                generators = list(dict.fromkeys(generators + more))
            loaded: layers.Loaded = wrapped if self.wrappers else self._finish(env)
            loaded.generators = generators
            return loaded
        except BaseException:
            if hasattr(env, "close"):
                env.close()
            raise

    def _construct(self, args: dict[str, Any], seed: int | None) -> Built:
        """Call the constructor, and again if a vector env turns out to need other arguments."""

        def build() -> Built:
            return self.builder.build(lambda: self._create(args), seed)

        sized = _COUNT in self._parameters and _COUNT not in args and not self._spec
        count = {_COUNT: self._request.envs}
        if sized and self._parameters[_COUNT].default is inspect.Parameter.empty:
            args = args | count
        env, generators = build()
        if not is_batch(env):
            return env, generators
        tried, ale = args, pools.ale_class(list(layers.layers(env))[-1])
        if sized and env.num_envs != count[_COUNT]:
            args = args | count
        elif pools.is_envpool(env) and self._open_ended:  # its own factories take both by **kwargs
            args = count | args | ({_LIMIT: self._limit} if self._limit else {})
        if args is tried and not ale:
            return env, generators
        env.close()
        if not ale:
            return build()
        with pools.true_scores(ale) as recipes:
            built = build()
        self.vector_recipe = recipes[-1]
        return built

    def _finish(self, env: Any) -> layers.Loaded:
        if not self._can_draw and "mujoco" in sys.modules:
            raise refuse(HEADLESS_FIX)
        loaded = self._wrap_game(env) if zoo.is_game(env) else self._wrap(env)
        if not zoo.is_game(loaded.env):
            self._check_kind(loaded.env)
        elif self._request.games:
            loaded.env = zoo.simplified(loaded.env)
        else:
            raise refuse(f"{self.id} is a game with several agents, which this client cannot take")
        return loaded

    def _wrap_game(self, env: Any) -> layers.Loaded:
        for wrapper in self.wrappers:
            try:
                env = wrapper(env)
            except (TypeError, AssertionError) as error:
                raise refuse(
                    f"{self.id} is a game, and the wrapper {wrapper.name} failed on it ({error}); "
                    "use one for its API, from SuperSuit or pettingzoo.utils.wrappers"
                ) from None
        return layers.unwrap(env, self._limit)

    def _wrap(self, env: Any) -> layers.Loaded:
        if is_batch(env):
            if not self._request.batch:
                raise refuse(f"{self.id} gave a vector env, which this client cannot take")
            told = _LIMIT in self._parameters or (pools.is_envpool(env) and self._open_ended)
            if self._limit is not None and not (told and self._limit):
                raise refuse(f"{self.id} gave a vector env, so it must take {_LIMIT} itself")
            loaded = layers.Loaded(env, 0, 0, None)
        elif self.atari:
            game = layers.unwrap(env, None).env
            loaded = layers.unwrap(atari.Preprocessed(game, self.atari), self._limit)
        else:
            loaded = layers.unwrap(env, None if self._spec else self._limit)
        try:
            return layers.wrap(loaded, self.wrappers)
        except (TypeError, AssertionError) as error:
            if not is_batch(env):
                raise
            raise refuse(
                f"{self.id} gave a vector env, and a wrapper failed on it ({error}); "
                "use one of gymnasium.wrappers.vector, or wrap the copies in the factory"
            ) from None

    def _check_kind(self, env: Any) -> None:
        for kind in type(env).__mro__:
            if what := _FOREIGN.get((kind.__module__.partition(".")[0], kind.__name__)):
                raise refuse(f"{self.id} gave {what}")
        for needed in ("observation_space", "action_space", *_METHODS):
            signature = _METHODS.get(needed)
            if layers.lacks(env, needed) if signature else getattr(env, needed, None) is None:
                name = type([env, *layers.layers(env)][-1]).__name__
                fix = f"an env needs {signature}" if signature else "it must give an env"
                raise refuse(f"{self.id} gave a {name} with no {needed}; {fix}")

    def _arguments(self, index: int) -> dict[str, Any]:
        parameters, first = self._parameters, self._request.first_index
        args = self._args if first is None else arguments.for_copy(self._args, first + index)
        args = arguments.fitted(args, parameters, self._spec.kwargs if self._spec else {})
        if self._request.render and ("render_mode" in parameters or self._open_ended):
            args["render_mode"] = "rgb_array"
        if self._limit and not self._spec and _LIMIT in parameters:
            args[_LIMIT] = self._limit
        return args

    def _create(self, args: dict[str, Any]) -> Any:
        try:
            if self._spec:
                return gymnasium.make(self._spec, **{"disable_env_checker": True, **args})
            return self._creator(**args)
        except (ModuleNotFoundError, gymnasium.error.DependencyNotInstalled) as error:
            raise self._missing(error) from None
        except ImportError as error:  # how Gymnasium retires an id
            raise refuse(f"{self.id} cannot be imported: {error}") from None
        except TypeError as error:
            self._blame_arguments(error)
            raise

    def _blame_arguments(self, error: TypeError) -> None:
        unknown = re.search(r"unexpected keyword argument '(.+?)'", str(error))
        parameters, known = self._parameters, arguments.named(self._parameters)
        if unknown and unknown[1] in self._args:
            known += atari.SETTINGS if self.atari else []
            listed = "" if self._open_ended and not known else ", ".join([*known, _LIMIT])
            hint = finder.nearest(unknown[1], known) or (listed and f"; it has: {listed}")
            raise refuse(f"{self.id} has no env argument {unknown[1]!r}{hint}") from None
        if self._args and not known and "takes no arguments" in str(error):
            raise refuse(f"{self.id} has no env argument {min(self._args)!r}") from None
        given = {*self._args, *(self._spec.kwargs if self._spec else ())}
        for name in known:
            absent = parameters[name].default is inspect.Parameter.empty and name not in given
            if absent and re.search(rf"missing \d+ required .*'{name}'", str(error)):
                raise refuse(f"{self.id} needs the env argument {name!r}") from None


def _step_limit(value: Any) -> int | None:
    """Return the limit asked for: None for the env's own, 0 for none."""
    if value is None:
        return None
    if type(value) not in (int, float) or value % 1 != 0 or (value < 1 and value != -1):
        raise refuse(f"{_LIMIT} is {value!r}; give a positive whole number, or -1 for no limit")
    return max(int(value), 0)


def _choose_gl(render: bool, name: str) -> bool:
    """Pick a headless back end before MuJoCo is imported. Return whether it has a way to draw."""
    if render:
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform != "linux" or any(
        os.environ.get(name) for name in ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY")
    ):
        return True
    if not render and not name.startswith("dm_control/"):  # which looks for one as it is imported
        return True
    import ctypes.util  # It is slow to import.

    for library in ("OSMesa", "EGL"):
        if ctypes.util.find_library(library):
            os.environ["MUJOCO_GL"] = library.lower()
            return True
    if not render:
        os.environ["MUJOCO_GL"] = "off"
    return not render
