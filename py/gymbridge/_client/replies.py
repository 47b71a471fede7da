"""Reads the replies to reset and step, as what Gymnasium's envs and vector envs return."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from .._worker import stacks
from .._worker.spaces import Array, Codec
from .._worker.steps import ABSENT
from .._worker.wire import malformed

Info = dict[str, Any]
Start = tuple[Any, Info]

_FLOAT = struct.Struct("<d")
_NO_VALUE = ABSENT * _FLOAT.size


def _sized(data: Any, size: int, name: str) -> bytes:
    if type(data) is not bytes or len(data) != size:
        raise malformed(f"{name} is not a bin of {size} bytes")
    return data


def _table(infos: Any, count: int) -> tuple[list[str], bytes]:
    keys, table = infos
    if type(keys) is not list or not all(type(key) is str for key in keys):
        raise malformed("the keys of infos are not an array of strings")
    return keys, _sized(table, _FLOAT.size * count * len(keys), "infos")


class SingleReader:
    """Reads the replies of one env, for which Python's own types cost less than NumPy's."""

    def __init__(self, observation: Codec) -> None:
        self._codec = observation

    def start(self, observation: Any) -> Start:
        data, mask = observation
        if len(data) != (size := self._codec.span(data, 0)) or type(data) is not bytes:
            raise malformed(f"an observation has {len(data)} bytes, not {size}")
        if mask is None or mask.startswith(ABSENT):
            return self._codec.decode(data, 1)[0], {}
        return self._codec.decode(data, 1)[0], {"action_mask": np.frombuffer(mask, np.int8).copy()}

    def step(self, reply: Any) -> tuple[tuple[Any, float, bool, bool, Info], Start | None]:
        """Return the step, and the start of the next episode if this one has ended."""
        observation, reward, (terminated,), (truncated,), skipped, first, infos, _ = reply
        if skipped is not None and any(skipped):
            raise malformed("the env skips a step that it must take")
        value, info = self.start(observation)
        if infos is not None:
            keys, table = _table(infos, 1)
            cells = zip(keys, range(0, len(table), 8), _FLOAT.iter_unpack(table), strict=True)
            info = {key: x for key, at, (x,) in cells if not table.startswith(_NO_VALUE, at)} | info
        [reward] = _FLOAT.unpack(_sized(reward, 8, "rewards"))
        terminated, truncated = terminated > 0, truncated > 0
        begun = self.start(first) if terminated or truncated else None
        return (value, reward, terminated, truncated, info), begun


class VectorReader:
    """Reads the replies of many envs, with no work in Python for an env that goes on."""

    def __init__(self, observation: Codec, count: int, same_step: bool) -> None:
        self._codec, self._count, self._same_step = observation, count, same_step

    def start(self, observations: Any) -> Start:
        data, masks = observations
        rows = stacks.to_rows(self._codec, data, self._count)
        return stacks.stack(self._codec, rows), _gather(_mask_column(masks, self._count))

    def step(self, reply: Any) -> tuple[Any, Array, Array, Array, Info]:
        codec, count = self._codec, self._count
        (data, masks), rewards, terminated, truncated, skipped, firsts, infos, _ = reply
        if self._same_step and skipped is not None and any(skipped):
            raise malformed("an env skips a step that it must take")
        rows = stacks.to_rows(codec, data, count)
        rewards = np.frombuffer(_sized(rewards, 8 * count, "rewards"), "<f8").astype(float)
        terminated = np.frombuffer(_sized(terminated, count, "terminated"), np.uint8).astype(bool)
        truncated = np.frombuffer(_sized(truncated, count, "truncated"), np.uint8).astype(bool)
        columns = _info_columns(infos, count) | _mask_column(masks, count)
        if self._same_step and len(which := (ended := terminated | truncated).nonzero()[0]):
            info = self._begin_episodes(rows, columns, ended, which, firsts)
        else:
            info = _gather(columns)
        return stacks.stack(codec, rows), rewards, terminated, truncated, info

    def _begin_episodes(
        self, rows: Array, columns: Columns, ended: Array, which: Array, firsts: Any
    ) -> Info:
        """Put the first observations in `rows`, and return an info with what they replace."""
        data, masks = firsts
        finals, last = np.empty(self._count, object), rows[which]
        rows[which] = stacks.to_rows(self._codec, data, len(which))
        finals[which] = np.fromiter(stacks.unstack(self._codec, last), object, len(which))
        info, final_info = {}, {}
        if columns or masks is not None:
            final_info = _gather({key: (x, has & ended) for key, (x, has) in columns.items()})
            columns = {key: (x.copy(), has & ~ended) for key, (x, has) in columns.items()}
            for key, (first, present) in _mask_column(masks, len(which)).items():
                empty = np.zeros((self._count, first.shape[1]), np.int8), np.zeros_like(ended)
                x, has = columns.setdefault(key, empty)
                x[which], has[which] = first, present
            info = _gather(columns)
        info["final_obs"], info["_final_obs"] = finals, ended
        info["final_info"], info["_final_info"] = final_info, ended.copy()
        return info


# For each key, a row for every env, and which envs have that key.
Columns = dict[str, tuple[Array, Array]]


def _info_columns(infos: Any, count: int) -> Columns:
    if infos is None:
        return {}
    keys, table = _table(infos, count)
    cells = np.ndarray((len(keys), count), "<f8", table)
    return {key: (x, x.view("<i8") != -1) for key, x in zip(keys, cells, strict=True)}


def _mask_column(masks: Any, count: int) -> Columns:
    if masks is None:
        return {}
    rows = np.frombuffer(masks, np.int8).reshape(count, -1)
    return {"action_mask": (rows, rows[:, 0] != -1)}


def _gather(columns: Columns) -> Info:
    """Return a vector env's info, where "_key" says which envs have "key"."""
    info = {}
    for key, (values, present) in columns.items():
        if present.any():
            info[key], info[f"_{key}"] = values.copy(), present
            info[key][~present] = 0
    return info
