"""Serves a Gymnasium vector env, or EnvPool's, as the copies of a worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from . import arguments, layers, pools, seeding, stacks, values
from .infos import pack as pack_goal_info
from .masks import METHOD, Masks
from .protocol import refuse
from .spaces import Array, Codec, violation
from .steps import NO_VALUE, Infos, Steps, float_packer, pack_masks

_OF_SINGLE_ENVS = gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv
_FINAL = "final_obs", "final_info"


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

    def adopt(self, observation: Codec, action: Codec, masks: Masks, packs_info: bool) -> None:
        self._observation, self._action = observation, action
        self._masks, self._packs_info = masks, packs_info
        self._mask_methods = self.methods(METHOD) if masks.by_method else []

    def _reset(self, seed: Any, **more: Any) -> tuple[Any, Any]:
        options = {**arguments.typed(self._options or {}), **more}
        given = {"seed": seed, "options": options or None}
        return self.env.reset(**{k: v for k, v in given.items() if v is not None})  # type: ignore[no-any-return]

    def _observe(self, batch: Any, infos: Any) -> tuple[bytes, list[bytes | None]]:
        if self._mask_methods:
            masks = list(self._mask_methods[0]())
        elif isinstance(infos, Mapping) and not (self._masks.size and "action_mask" in infos):
            masks = []
        else:
            masks = [_info_of(infos, i).get("action_mask") for i in range(self.size)]
        if (masks or self._mask_methods) and len(masks) != self.size:
            raise violation(f"{METHOD}() has {len(masks)} rows for {self.size} envs")
        encoded = list(map(self._masks.encode, masks)) or [None] * self.size
        try:
            return stacks.encode(self._observation, batch, self.size), encoded
        except stacks.CountError as error:
            raise violation(str(error)) from None

    def reset(self, seeds: list[int] | None) -> values.Observation:
        self._resetting[:] = False
        data, masks = self._observe(*self._reset(self._take(seeds) if seeds else None))
        return data, pack_masks(masks)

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

    def step(self, actions: bytes) -> Steps:
        size, codec, skipped = self.size, self._observation, self._resetting
        stacked = stacks.stack(self._action, stacks.to_rows(self._action, actions, size))
        batch, rewards, terminated, truncated, infos = self.env.step(stacked)
        data, masks = self._observe(batch, infos)
        terminated, truncated = (
            self._flags(terminated, "terminated"),
            self._flags(truncated, "truncated"),
        )
        rewards, is_table = self._rewards(rewards), _is_table(infos, size)
        ended = np.flatnonzero(terminated | truncated)
        finals = {i: _info_of(infos, i) for i in ended.tolist()} if self._mode == "SameStep" else {}
        own = {i: final.get("final_info", {}) for i, final in finals.items()}
        if self._packs_info or not is_table:
            own = {i: _info_of(infos, i) for i in np.flatnonzero(~skipped).tolist()} | own
        # All is copied now: the reset below may reuse the env's arrays.
        table = _pack_infos(infos if is_table else {}, own, size)
        goal_infos = None
        if self._packs_info:
            goal_infos = [pack_goal_info(own[i]) if i in own else None for i in range(size)]
        firsts = self._firsts(ended, data, masks) if len(ended) else None
        if finals:
            rows = stacks.to_rows(codec, data, size)
            last = b"".join([codec.encode(final["final_obs"]) for final in finals.values()])
            rows[ended] = stacks.to_rows(codec, last, len(ended))
            data = stacks.to_bytes(rows)
            for i in finals:
                masks[i] = self._masks.encode(own[i].get("action_mask"))
        if self._mode == "NextStep":
            self._resetting = terminated | truncated
        flags = (
            terminated.tobytes(),
            truncated.tobytes(),
            skipped.tobytes() if skipped.any() else None,
        )
        return (data, pack_masks(masks)), rewards, *flags, firsts, table, goal_infos

    def _firsts(self, ended: Array, data: bytes, masks: list[bytes | None]) -> values.Observation:
        """Return what begins the next episodes. For NextStep that is a stand-in, with no mask."""
        if self._mode == "Disabled":
            reset_mask = np.bincount(ended, minlength=self.size) > 0
            data, masks = self._observe(*self._reset(None, reset_mask=reset_mask))
        rows = stacks.to_rows(self._observation, data, self.size)[ended]
        chosen = [] if self._mode == "NextStep" else [masks[i] for i in ended.tolist()]
        return stacks.to_bytes(rows), pack_masks(chosen)

    def _flags(self, flags: Any, name: str) -> Array:
        """Return a bool for each env, which is false in a skipped step."""
        array = np.asarray(flags, bool).ravel()
        if len(array) != self.size:
            raise violation(f"{name} has {len(array)} entries for {self.size} envs")
        return np.where(self._resetting, False, array)

    def _rewards(self, rewards: Any) -> bytes:
        if not _is_column(rewards, self.size):
            skips = enumerate(self._resetting)
            numbers = [0 if skip else values.scalar(rewards[i], "reward") for i, skip in skips]
            return float_packer(self.size)(*numbers)
        return np.where(self._resetting, 0, rewards).astype("<f8", copy=False).tobytes()


def _is_column(value: Any, size: int) -> bool:
    return type(value) is np.ndarray and value.shape == (size,) and value.dtype.kind in "biuf"


def _is_table(infos: Any, size: int) -> bool:
    """Tell whether all the numbers that an info has for single envs lie in plain columns."""
    return isinstance(infos, Mapping) and all(
        _is_column(value, size)
        or key in _FINAL
        or isinstance(value, Mapping | int | float | str)
        or (type(value) is np.ndarray and value.ndim != 1)
        for key, value in infos.items()
    )


def _pack_infos(infos: Mapping[Any, Any], own: dict[int, Any], size: int) -> Infos | None:
    """Pack the columns of a vector's info. The envs in `own` have that info instead."""
    columns = {
        key: np.where(infos.get(f"_{key}", True), value.astype(float), NO_VALUE)
        for key, value in infos.items()
        if isinstance(key, str) and not key.startswith("_") and _is_column(value, size)
    }
    for column in columns.values() if own else ():
        column[list(own)] = NO_VALUE
    for i, info in own.items():
        for key, number in values.measurements(info).items():
            if key not in columns:
                columns[key] = np.full(size, NO_VALUE)
            columns[key][i] = number
    if not columns:
        return None
    return list(columns), np.array(list(columns.values()), "<f8").tobytes()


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
