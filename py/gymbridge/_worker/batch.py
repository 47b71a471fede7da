"""Serves a Gymnasium vector env, or EnvPool's, as the copies of a worker."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import utils

from . import layers, seeding, values
from .masks import METHOD, Masks
from .protocol import refuse
from .spaces import Codec, violation

_OF_SINGLE_ENVS = gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv


def is_envpool(env: Any) -> bool:
    return any(kind.__module__.startswith("envpool.") for kind in type(env).__mro__)


def is_batch(env: Any) -> bool:
    return isinstance(env, gymnasium.vector.VectorEnv) or is_envpool(env)


class Batch:
    """A vector env. One that resets on the next step has each copy skip that step."""

    def __init__(self, env: Any, options: dict[str, Any] | None) -> None:
        self.env, self._options = env, options
        self._core = list(layers.layers(env))[-1]
        self._pool = is_envpool(self._core)
        self.size: int = env.config["num_envs"] if is_envpool(env) else env.num_envs
        # Older pools have only the spaces of one env, under the plain names.
        self.observation_space = getattr(env, "single_observation_space", env.observation_space)
        self.action_space = getattr(env, "single_action_space", env.action_space)
        self._observations = utils.batch_space(self.observation_space, self.size)
        mode = getattr(env, "metadata", {}).get("autoreset_mode", "NextStep")
        self._mode = getattr(mode, "value", mode)
        self._resetting = np.zeros(self.size, bool)
        self.warnings = layers.warn_of_statistics(env)
        if self._pool:
            if self._core.config["batch_size"] != self._core.config["num_envs"]:
                raise refuse("the pool is asynchronous; leave out its batch_size")
            self.warnings.append(
                "EnvPool takes a seed only when it is made, so the run's seed does not reach it, "
                "and each evaluation plays other episodes"
            )
        if isinstance(self._core, gymnasium.vector.SyncVectorEnv):
            self.warnings += layers.warn_of_statistics(self._core.envs[0])
        if options is not None and self._mode != "Disabled":
            raise refuse(
                "a vector env gives no options to the resets that it makes itself; leave out "
                "reset_options, or name a single env"
            )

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

    def adopt(self, observation: Codec, masks: Masks) -> None:
        self._encode, self._masks = observation.encode, masks
        self._mask_methods = self.methods(METHOD) if masks.by_method else []

    def _reset(self, seed: Any, **more: Any) -> tuple[Any, Any]:
        options = {**copy.deepcopy(self._options or {}), **more}
        given = {"seed": None if self._pool else seed, "options": options or None}
        return self.env.reset(**{k: v for k, v in given.items() if v is not None})  # type: ignore[no-any-return]

    def _observe(self, batch: Any, infos: Any) -> list[values.Observation]:
        if self._mask_methods:
            masks = list(self._mask_methods[0]())
        else:
            masks = [_info_of(infos, i).get("action_mask") for i in range(self.size)]
        rows = zip(utils.iterate(self._observations, batch), masks, strict=True)
        return [(self._encode(value), self._masks.encode(mask)) for value, mask in rows]

    def reset(self, seeds: list[int] | None) -> list[values.Observation]:
        seed: Any = seeds
        if seeds:
            seeding.seed_globals(seeds[0])
            if isinstance(self._core, gymnasium.vector.SyncVectorEnv):
                for env, own in zip(self._core.envs, seeds, strict=True):
                    seeding.seed_spaces(env, own)
            seed = seeds if isinstance(self._core, _OF_SINGLE_ENVS) else seeds[0]
        self._resetting[:] = False
        return self._observe(*self._reset(seed))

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
            rows.append((observation, reward, *flags, values.measurements(info), first))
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
