"""Serves a Gymnasium vector env, or EnvPool's, as the copies of a worker."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import utils

from . import arguments, layers, pools, seeding, values
from .masks import METHOD, Masks
from .protocol import refuse
from .spaces import Codec, violation

_OF_SINGLE_ENVS = gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv


def is_batch(env: Any) -> bool:
    return isinstance(env, gymnasium.vector.VectorEnv) or pools.is_envpool(env)


class Batch:
    """A vector env. One that resets on the next step has each copy skip that step."""

    def __init__(self, env: Any, options: dict[str, Any] | None, seed_range: int) -> None:
        self.env, self._options, self._range = env, options, seed_range
        self._core = list(layers.layers(env))[-1]
        self.pool = pools.Pool(self._core) if pools.is_envpool(self._core) else None
        self.size: int = env.config["num_envs"] if pools.is_envpool(env) else env.num_envs
        # Older pools have only the spaces of one env, under the plain names.
        self.observation_space = getattr(env, "single_observation_space", env.observation_space)
        self.action_space = getattr(env, "single_action_space", env.action_space)
        self._observations = utils.batch_space(self.observation_space, self.size)
        mode = getattr(env, "metadata", {}).get("autoreset_mode", "NextStep")
        self._mode = getattr(mode, "value", mode)
        self._resetting = np.zeros(self.size, bool)
        config = self._core.config if self.pool else vars(self._core)
        is_native = self.pool or pools.ale_class(self._core)
        if is_native and config["batch_size"] != config["num_envs"]:
            raise refuse("the pool is asynchronous; leave out its batch_size")
        if options is not None and self._mode != "Disabled":
            raise refuse(
                "a vector env gives no options to the resets that it makes itself; leave out "
                "reset_options, or name a single env"
            )

    def copies_to_try(self) -> list[Any]:
        """Return the single envs inside, if they share this process and may share state."""
        if not isinstance(self._core, gymnasium.vector.SyncVectorEnv):
            return []
        first, own = self._core.envs[0], (self.observation_space, self.action_space)
        is_stock = all(type(e).__module__.startswith("gymnasium.") for e in layers.layers(first))
        fits = (first.observation_space, first.action_space) == own  # vector wrappers change them
        return list(self._core.envs) if fits and not is_stock else []

    def copies_have(self, method: str) -> bool:
        """Tell whether the single envs inside have a method."""
        if isinstance(self._core, gymnasium.vector.SyncVectorEnv):
            return bool(layers.methods(self._core.envs[0], method))
        if isinstance(self._core, gymnasium.vector.AsyncVectorEnv):
            try:
                return all(self._core.call("has_wrapper_attr", method))
            except AttributeError:  # before Gymnasium 1.0's has_wrapper_attr
                return False
        return False

    def methods(self, name: str) -> list[Any]:
        """Return what calls a method on the batch, or on each of its copies."""
        own = layers.methods(self.env, name)
        if self.copies_have(name):
            own.append(lambda *args: self._core.call(name, *args))
        return own

    def adopt(self, observation: Codec, masks: Masks, measure: Callable[[Any], Any]) -> None:
        self._encode, self._masks, self._measure = observation.encode, masks, measure
        self._mask_methods = self.methods(METHOD) if masks.by_method else []

    def _reset(self, seed: Any, **more: Any) -> tuple[Any, Any]:
        options = {**arguments.typed(self._options or {}), **more}
        given = {"seed": seed, "options": options or None}
        return self.env.reset(**{k: v for k, v in given.items() if v is not None})  # type: ignore[no-any-return]

    def _observe(self, batch: Any, infos: Any) -> list[values.Observation]:
        if self._mask_methods:
            masks = list(self._mask_methods[0]())
        else:
            masks = [_info_of(infos, i).get("action_mask") for i in range(self.size)]
        rows = zip(utils.iterate(self._observations, batch), masks, strict=True)
        return [(self._encode(value), self._masks.encode(mask)) for value, mask in rows]

    def reset(self, seeds: list[int] | None) -> list[values.Observation]:
        self._resetting[:] = False
        return self._observe(*self._reset(self._take(seeds) if seeds else None))

    def _take(self, seeds: list[int]) -> Any:
        """Return what the vector's reset takes in place of a seed for each copy."""
        if isinstance(self._core, _OF_SINGLE_ENVS):
            return [seed % self._range for seed in seeds] if self._range else seeds
        # The other kinds count up from one seed.
        limit = max(min(self._range or seeding.INT32_SEEDS, seeding.INT32_SEEDS) - self.size + 1, 1)
        if not self.pool:
            return seeds[0] % limit
        *outer, old = layers.layers(self.env)
        self._core = self.pool.remake(old, seeds[0], limit)
        (outer[-1] if outer else self).env = self._core
        return None

    def step(self, actions: list[Any]) -> list[Any]:
        space = self.action_space
        empty: Any = utils.create_empty_array(space, self.size)
        joined = utils.concatenate(space, actions, empty)
        batch, rewards, terminated, truncated, infos = self.env.step(joined)
        observations, ended = self._observe(batch, infos), np.logical_or(terminated, truncated)
        firsts = observations
        if self._mode == "Disabled" and ended.any():
            firsts = self._observe(*self._reset(None, reset_mask=ended.copy()))
        rows: list[Any] = []
        for i, observation in enumerate(observations):
            if self._resetting[i]:
                rows.append(observation)
                continue
            info, first = _info_of(infos, i), firsts[i] if ended[i] else None
            if ended[i] and self._mode == "SameStep":
                value, info = info["final_obs"], info.get("final_info", {})
                observation = self._encode(value), self._masks.encode(info.get("action_mask"))
            elif ended[i] and self._mode == "NextStep":
                first = observation[0], None  # a stand-in, whose action is skipped
            flags = bool(terminated[i]), bool(truncated[i])
            reward = values.scalar(rewards[i], "reward")
            rows.append((observation, reward, *flags, self._measure(info), first))
        if self._mode == "NextStep":
            self._resetting = ended & ~self._resetting
        return rows


def _info_of(infos: Any, i: int) -> dict[str, Any]:
    """Return one env's part of an info, where "_key" says which envs have "key"."""
    if isinstance(infos, list | tuple):  # as DictInfoToList gives
        return dict(infos[i])
    if not isinstance(infos, Mapping):
        raise violation(f"the info is a {type(infos).__name__}; give a dict, or a list of them")
    info = {}
    for key, value in infos.items():
        if str(key).startswith("_") or (f"_{key}" in infos and not infos[f"_{key}"][i]):
            continue
        if isinstance(value, Mapping):
            info[key] = _info_of(value, i)
        elif np.ndim(value) > 0 and i < len(value):
            info[key] = value[i]
    return info
