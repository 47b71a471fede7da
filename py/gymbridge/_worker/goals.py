"""Has a goal env compute the rewards of other goals than its own, for hindsight."""

from __future__ import annotations

import contextlib
import copy
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from . import infos, layers, values
from .infos import LacksError, NeedsInfoError, NoInfo
from .protocol import BridgeError
from .spaces import Array, Codec, Leaf, Product
from .wire import malformed

_KEYS = "achieved_goal", "desired_goal"
# A method's answers to batches are held to those for single pairs: all of this many, and
# then one in each batch.
_PAIRS_ON_TRIAL = 2048
_LARGEST = float(np.finfo(np.float32).max)


class _Pairs:
    """The goals of a request. Each call makes new arrays, which the env may change."""

    def __init__(self, codecs: list[Codec], body: Any) -> None:
        data: list[Any] = [type(body) is dict and body.get(key) for key in ("achieved", "desired")]
        if any(type(part) is not bytes for part in data):
            raise malformed("compute_reward takes two bins of goals")
        self.count = len(data[0]) // max(codecs[0].size, 1)
        if [len(part) for part in data] != [self.count * codec.size for codec in codecs]:
            raise malformed("the achieved and the desired goals do not pair up")
        self._goals = [
            (codec, np.frombuffer(part, np.uint8).reshape(self.count, codec.size))
            for codec, part in zip(codecs, data, strict=True)
        ]

        self.packed_infos: list[bytes] = body.get("infos") or [b""] * self.count
        listed = type(self.packed_infos) is list and len(self.packed_infos) == self.count
        if not listed or not {bytes, type(None)}.issuperset(map(type, self.packed_infos)):
            raise malformed("compute_reward takes a bin of info, or nil, for each pair")
        self._infos: Array | None = None

    def with_infos(self, rows: list[int]) -> _Pairs:
        """Return some of the pairs, with their infos as Stable-Baselines3 gives them."""
        chosen = copy.copy(self)
        chosen.count, chosen._infos = len(rows), np.empty(len(rows), object)
        chosen._goals = [(codec, data[rows]) for codec, data in self._goals]
        for i, row in enumerate(rows):
            chosen._infos[i] = infos.unpack(self.packed_infos[row])
        return chosen

    def batch(self, rows: slice) -> list[Any]:
        info = NoInfo() if self._infos is None else self._infos[rows]
        return [*(_stacked(codec, data[rows]) for codec, data in self._goals), info]

    def each(self, rows: slice) -> Any:
        achieved, desired, info = self.batch(rows)
        each_info = itertools.repeat(info) if self._infos is None else info
        return zip(_unstacked(achieved), _unstacked(desired), each_info, strict=False)


def _stacked(codec: Codec, rows: Array) -> Any:
    """Return rows of bytes as one value, with a first axis on each of its arrays."""
    if isinstance(codec, Leaf):
        flat = rows.copy().view(codec.wire).astype(codec.dtype, copy=False)
        return flat.reshape(len(rows), *codec.shape)
    if not isinstance(codec, Product):
        raise BridgeError("setup", f"{codec.path} is a Sequence, which a goal cannot be")
    ends = np.cumsum([part.size for part in codec.parts])
    parts = map(_stacked, codec.parts, np.split(rows, ends[:-1], axis=1))
    return tuple(parts) if codec.keys is None else dict(zip(codec.keys, parts, strict=True))


def _unstacked(batch: Any) -> Any:
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in _unstacked(tuple(batch.values()))]
    return zip(*map(_unstacked, batch), strict=True) if isinstance(batch, tuple) else batch


class _Method:
    """compute_reward or compute_terminated, which may take batches, single pairs, or both."""

    def __init__(self, name: str, methods: list[Callable[..., Any]]) -> None:
        """Take the method of each layer of the env. The first is called, and may call the rest."""
        self._name, self._method, self._methods = name, methods[0], methods
        self._takes_batches, self._on_trial = True, _PAIRS_ON_TRIAL
        self.may_read_info = infos.may_read_info(self._method)

    def __call__(self, pairs: _Pairs) -> Array:
        try:
            answers = self._batched(pairs) if self._takes_batches else None
            if answers is None:
                answers = self._one_by_one(pairs, slice(None))
        except LacksError as error:
            raise type(error)(f"its {self._name} {error}") from None
        except TypeError:
            self._check_signatures()
            raise
        if (wrong := answers[~(np.abs(answers) <= _LARGEST)]).size:
            raise LacksError(
                f"its {self._name} returns {wrong[0]}; "
                "it must be finite, also where the two goals are equal"
            )
        return answers

    def _check_signatures(self) -> None:
        for method in self._methods:
            with contextlib.suppress(ValueError):  # a compiled method may show none
                signature = inspect.signature(method)
                try:
                    signature.bind(None, None, None)
                except TypeError:
                    raise LacksError(
                        f"its {self._name} takes ({', '.join(signature.parameters)}), "
                        "and not (achieved_goal, desired_goal, info)"
                    ) from None

    def _batched(self, pairs: _Pairs) -> Array | None:
        """Return the answers to one call, unless they show that the method is not vectorised."""
        try:
            answers = self._method(*pairs.batch(slice(None)))
            answers = np.asarray(answers, np.float64).reshape(pairs.count)
        except Exception:  # one by one, a real fault shows again
            self._takes_batches = False
            return None
        if self._on_trial > 0:
            self._on_trial -= pairs.count
            alone = self._one_by_one(pairs, slice(None))
            self._takes_batches = np.allclose(answers, alone, 1e-4, 0)
        else:
            [last] = self._one_by_one(pairs, slice(-1, None))
            self._takes_batches = math.isclose(answers[-1], last, rel_tol=1e-4)
        return answers if self._takes_batches else None

    def _one_by_one(self, pairs: _Pairs, rows: slice) -> Array:
        method = self._method
        try:
            answers = [method(*arguments) for arguments in pairs.each(rows)]
        except Exception as error:
            try:  # it may take nothing but batches
                indices = range(pairs.count)[rows]
                answers = [method(*pairs.batch(slice(i, i + 1))) for i in indices]
            except Exception:
                raise error from None
        if not {bool, float}.issuperset(map(type, answers)):
            try:
                answers = [values.scalar(answer, "returns a value that") for answer in answers]
            except BridgeError as error:
                raise LacksError(str(error)) from None
        return np.array(answers, np.float64)


class Goals:
    """The first env of a worker, as a judge of goals."""

    def __init__(self, env: Any, observation: Codec, keeps_info: bool) -> None:
        self._codecs: list[Codec] = []
        # Steps carry their info if a method may read it, but it is unpacked only once one has.
        self.packs_info = self._reads_info = False
        self.lacks = ""  # said only of an env whose observation has goals
        parts = {}
        if isinstance(observation, Product) and observation.keys:
            parts = dict(zip(observation.keys, observation.parts, strict=True))
        if not all(key in parts for key in _KEYS):
            return
        core = list(layers.layers(env))[-1]
        holders = (
            [env, *core.envs[:1]] if isinstance(core, gymnasium.vector.SyncVectorEnv) else [env]
        )

        def find(name: str) -> _Method | None:
            found = [method for holder in holders for method in layers.methods(holder, name)]
            return _Method(name, found) if found else None

        self._reward, self._terminated = find("compute_reward"), find("compute_terminated")
        if self._reward:
            self._codecs = [parts[key] for key in _KEYS]
            self._layers = [layer for holder in holders for layer in layers.layers(holder)]
            methods = filter(None, (self._reward, self._terminated))
            if keeps_info and any(method.may_read_info for method in methods):
                self.packs_info = True
        elif isinstance(core, gymnasium.vector.AsyncVectorEnv):
            self.lacks = "an AsyncVectorEnv keeps compute_reward out of reach; name the single env"
        else:
            self.lacks = "it has no method compute_reward(achieved_goal, desired_goal, info)"

    @property
    def usable(self) -> bool:
        return bool(self._codecs)

    def compute(self, body: Any) -> dict[str, Any]:
        """Answer a compute_reward request."""
        if not self.usable:
            raise malformed("compute_reward is not among this env's requests")
        pairs = _Pairs(self._codecs, body)
        before = self._attributes() if body.get("training") else None
        try:
            rewards, terminated = self._judge(pairs)
        except LacksError as error:
            return {"lacks": str(error)}
        except NotImplementedError:
            return {"lacks": "its compute_reward is not implemented"}
        if before is not None and (changed := self._attributes() - before):
            name = min(name for _, name, _ in changed)
            return {
                "lacks": f"computing rewards changes its attribute {name}, "
                "and there is no copy of the env but those that train"
            }
        return {"rewards": rewards.astype("<f8").tobytes(), "terminated": terminated.tobytes()}

    def _judge(self, pairs: _Pairs) -> tuple[Array, Array]:
        """Return the rewards and the ends. A reward is NaN if it needs an info that is missing."""
        assert self._reward
        if not self._reads_info:
            try:
                return self._reward(pairs), self._ends(pairs)
            except NeedsInfoError:
                if not self.packs_info:
                    raise
                self._reads_info = True
        rewards, terminated = np.full(pairs.count, np.nan), np.zeros(pairs.count, bool)
        if rows := [row for row, info in enumerate(pairs.packed_infos) if info]:
            known = pairs.with_infos(rows)
            rewards[rows], terminated[rows] = self._reward(known), self._ends(known)
        return rewards, terminated

    def _attributes(self) -> set[tuple[int, str, bytes | str | int]]:
        """Return a fingerprint of each attribute of the env and its wrappers."""
        return {
            (depth, name, _fingerprint(value))
            for depth, layer in enumerate(self._layers)
            for name, value in getattr(layer, "__dict__", {}).items()
        }

    def _ends(self, pairs: _Pairs) -> Array:
        if self._terminated:
            try:
                return self._terminated(pairs).astype(bool)
            except NotImplementedError:  # as Gymnasium-Robotics' GoalEnv leaves it
                self._terminated = None
        return np.zeros(pairs.count, bool)


def _fingerprint(value: Any) -> bytes | str | int:
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    return repr(value) if isinstance(value, int | float | str) else id(value)
