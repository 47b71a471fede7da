"""Hosts envs in this process."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import io
import platform
import reprlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import arguments, attributes, failures, games, infos, layers, probe, seeding, stacks, zoo
from .batch import Batch, is_batch
from .goals import Goals
from .loader import HEADLESS_FIX, Source
from .masks import METHOD, Masks
from .protocol import PROTOCOL, BridgeError
from .request import FEATURES, Open, are_seeds, is_count
from .roster import Roster
from .spaces import codec, violation, without_text
from .steps import InfoTable, Steps, float_packer, pack_masks, pack_observations
from .values import (
    FLOATS,
    OLD_API,
    Observation,
    check_step,
    flag,
    is_info,
    picture,
    scalar,
)
from .wire import malformed

_PACKAGES = ("gymnasium", "numpy", "msgpack", "mujoco", "Box2D", "ale_py", "pettingzoo", "mpe2")
_RENDER_FIX = 'it must take render_mode="rgb_array" and return a picture'
_TEXT_FIX = "if the task depends on it, encode it as numbers with a wrapper"


class Host:
    """The envs of one worker: copies of a single env or of a game, or one vector env."""

    def __init__(self) -> None:
        self._envs: list[Any] = []
        self._resets: list[seeding.Reset] = []
        self._batch: Batch | None = None
        self._games: list[games.Game] = []
        self._elapsed: list[int] = []
        # The first observation of each copy that is to skip its next step.
        self._idle: dict[int, Observation] = {}
        self._random_actions: dict[int, probe.RandomActions] = {}  # of the trials, by seed
        # Which env is being called, and for what, should that call fail.
        self._index: int | None = None
        self._during = "open"

    def open(self, body: Any) -> dict[str, Any]:
        self._request = request = Open.parse(body)
        self._index = 0
        source = Source(request)
        try:
            loaded = self._make(source)
        except Exception as error:
            failure = self.explain(error)
            failure.drew = source.builder.drew
            raise failure from None
        self._index, self._cutoff = None, loaded.cutoff
        env, batch = self._envs[0], self._batch
        self._set_count(batch.size if batch else request.envs)

        def methods(name: str) -> list[list[Any]]:
            return [batch.methods(name)] if batch else [layers.methods(e, name) for e in self._envs]

        self._mask_methods = [found[0] if found else None for found in methods(METHOD)]
        has_method = self._mask_methods[0] is not None and not self._games
        self._masks = Masks(self._action, request.mask_source, request.multi_masks, has_method)
        self._goals = Goals(env, self._observation, request.goal_info)
        if batch:
            batch.adopt(self._observation, self._action, self._masks, self._goals.packs_info)
        self._curricula = methods("set_training_step")
        useful = {
            "compute_reward": self._goals.usable and not self._games,
            "training_step": any(self._curricula),
            "attributes": any(self._curricula),
            "omit_state": self._games and self._roster.state,
            "probe": len(self._singles()._envs) > 1 and not source.is_stock,
            "trace": not batch and not source.is_stock and source.is_one_task,
        }
        versions = {name: getattr(sys.modules.get(name), "__version__", "") for name in _PACKAGES}
        versions["python"] = platform.python_version()
        recipe = (
            source.atari or source.vector_recipe or (batch and batch.pool and batch.pool.recipe)
        )
        optional: dict[str, Any] = {
            "atari": recipe and dataclasses.asdict(recipe),
            "render_fps": request.render and _render_fps(env),
            "requests": [name for name, wanted in useful.items() if wanted],
            "goals_lack": self._goals.lacks,
            "wrappers": [{"name": w.name, "args": w.args} for w in source.wrappers],
            "reset_options": request.reset_options,
            "mask_source": self._masks.by_method and "method",
            "batch": batch and batch.size,
            "drew": source.builder.drew,
            "normalizers": sorted(source.builder.normalizers),
            "warnings": [
                f"{path} is text, so the policy does not see it; {_TEXT_FIX}"
                for path in self._texts
            ],
        }
        if self._games:
            optional |= self._roster.describe() | {"turn_based": zoo.is_turn_based(env)}
            optional["warnings"] += self._roster.warnings
        return {
            "protocol": PROTOCOL,
            "env": source.id,
            "args": request.args,
            "observation": self._observation.nodes(),
            "action": self._action.nodes(),
            "max_steps": loaded.max_steps,
            "reward_threshold": loaded.reward_threshold,
            "versions": {name: str(version) for name, version in versions.items() if version},
            "features": FEATURES,
            **{key: value for key, value in optional.items() if value},
        }

    def _set_count(self, count: int) -> None:
        """Prepare all that steps can reuse, since code runs slowly just after an env's own."""
        self._count, self.action_bytes = count, count * self._action.size
        self._decode_actions, self._infos = stacks.decoder(self._action, count), InfoTable(count)
        self._pack_rewards, self._no_flags = float_packer(count), bytes(count)

    def _make(self, source: Source) -> layers.Loaded:
        request = self._request
        for index in range(request.envs):
            self._index = index
            loaded = source.make(index)
            self._envs.append(env := loaded.env)
            if is_batch(env):
                env = self._batch = Batch(env, request.reset_options, request.seed_range)
            self._resets.append(seeding.Reset(env, loaded.generators, request.seed_range))
            if zoo.is_game(env):
                layout: Any = self._add_game(source, index, loaded), loaded.max_steps
            else:
                shown, self._texts = without_text(env.observation_space, "observation")
                self._observation = codec(shown, "observation")
                self._action = codec(env.action_space, "action")
                layout = self._observation.nodes(), self._action.nodes(), loaded.max_steps
            if index == 0:
                first = layout
            elif layout != first:
                raise violation("its spaces or step limit differ from those of the first copy")
            if self._batch:
                break
        return loaded

    def _add_game(self, source: Source, index: int, loaded: layers.Loaded) -> dict[str, Any]:
        """Host a copy of a game, and return what it declares before any reset."""
        roster = Roster(loaded.env, self._request)
        declared, reset = roster.describe(), functools.partial(self._call_reset, index)
        if index == 0:
            if roster.open_ended or roster.may_have_state(loaded.env):
                games.survey(loaded.env, roster, reset, self._request)
                self._during = "open"
                self._envs.pop().close()
                loaded = source.make(0)
                self._envs = [loaded.env]
                range_ = self._request.seed_range
                self._resets = [seeding.Reset(loaded.env, loaded.generators, range_)]
            self._roster, first = roster, roster.roles[0]
            self._observation, self._action = first.observation, first.action
            self._texts = [path for role in roster.roles for path in role.texts]
        self._games.append(games.host(loaded.env, self._roster, reset, loaded.cutoff))
        return declared

    def reset(self, seeds: Any) -> Any:
        count = self._count
        if seeds is not None and not are_seeds(seeds, count):
            raise malformed(f"a reset takes nil or {count} seeds, none negative")
        self._elapsed, self._idle = [0] * count, {}
        if self._batch:
            return self._reset_batch(self._batch, seeds)
        reset = self._reset_game if self._games else self._reset
        results = [reset(index, seeds and seeds[index]) for index in range(count)]
        self._index = None
        return results if self._games else pack_observations(results)

    def _reset_game(self, index: int, seed: int | None) -> Any:
        result = self._games[index].reset(seed)
        self._during = "step"
        return result

    def _reset_batch(self, batch: Batch, seeds: list[int] | None) -> Observation:
        if seeds:
            self._resets[0].seed_generators(seeds[0])
        try:
            observations = batch.reset(seeds)
        except BridgeError:
            raise
        except Exception as error:
            if not seeds:
                raise
            raise self._blame_seed(error) from None
        self._envs = [batch.env]  # a pool is made anew
        return observations

    def _blame_seed(self, error: Exception) -> BridgeError:
        failure, limit = self.explain(error), self._request.seed_range
        fix = f"lower seed_range, which is {limit}" if limit else "add --set seed_range=N"
        failure.message += f"; if the env takes only seeds below some N, {fix}"
        return failure

    def _call_reset(self, index: int, seed: int | None) -> Any:
        self._index, self._during = index, "reset"
        reset, given = self._resets[index], dict[str, Any]()
        if self._request.reset_options:
            given["options"] = arguments.typed(self._request.reset_options)
        try:
            return reset(seed=seed, **given)
        except Exception as error:
            if seed and reset.is_too_large(seed, **given):
                raise self._blame_seed(error) from None
            raise

    def _reset(self, index: int, seed: int | None) -> Observation:
        result = self._call_reset(index, seed)
        if not isinstance(result, tuple | list) or len(result) != 2 or not is_info(result[1]):
            hint = "it needs a return statement" if result is None else OLD_API
            raise violation(
                f"reset returned {reprlib.repr(result)}, not (observation, info); {hint}"
            )
        value = self._observation.encode(result[0])
        mask = self._masks.read(result[1], self._mask_methods[index], ended=False)
        self._elapsed[index] = 0
        self._during = "step"
        return value, mask

    def step(self, actions: Any) -> Any:
        if not self._elapsed:
            raise malformed("a step before the first reset")
        if self._games and type(actions) is bytes:
            return self._step_games(io.BytesIO(actions).read)
        if type(actions) is not bytes or len(actions) != self.action_bytes:
            raise malformed(f"a step takes {self.action_bytes} bytes of actions")
        return self._batch.step(actions) if self._batch else self._step_envs(actions)

    def _step_envs(self, data: bytes) -> Steps:
        elapsed, idle, encode = self._elapsed, self._idle, self._observation.encode
        actions, add_info = self._decode_actions(data), self._infos.add
        has_masks, packs_info = self._masks.size, self._goals.packs_info
        values: list[bytes] = []
        rewards: list[float] = []
        masks: list[bytes | None] = []
        goal_infos: list[bytes | None] = []
        firsts: list[Observation] = []
        terminations: Any = self._no_flags
        truncations: Any = self._no_flags
        skipped = bytes(i in idle for i in range(self._count)) if idle else None
        for index, env in enumerate(self._envs):
            if skipped and skipped[index]:
                value, mask = idle.pop(index)
                values.append(value)
                rewards.append(0)
                masks.append(mask)
                goal_infos.append(None)
                continue
            self._index = index
            elapsed[index] += 1
            result = env.step(actions[index])
            if type(result) is not tuple or len(result) != 5:
                check_step(result)
            value, reward, terminated, truncated, info = result
            # All is copied now: the reset below may reuse the env's arrays.
            values.append(encode(value))
            rewards.append(reward if type(reward) in FLOATS else scalar(reward, "reward"))
            if type(info) is not dict or info:
                add_info(index, info)
            if terminated is not False:
                terminated = flag(terminated, "terminated")
            if truncated is not False:
                truncated = flag(truncated, "truncated")
            truncated = truncated or elapsed[index] == self._cutoff
            if has_masks:
                masks.append(
                    self._masks.read(info, self._mask_methods[index], terminated or truncated)
                )
            if packs_info:
                goal_infos.append(infos.pack(info))
            if terminated or truncated:
                if not firsts:
                    terminations, truncations = bytearray(terminations), bytearray(truncations)
                terminations[index], truncations[index] = terminated, truncated
                firsts.append(self._reset(index, None))
                if self._request.next_step_reset:
                    idle[index] = firsts[-1]
        self._index = None
        return (
            (b"".join(values), pack_masks(masks) if has_masks else None),
            self._pack_rewards(*rewards),
            terminations,
            truncations,
            skipped,
            pack_observations(firsts) if firsts else None,
            self._infos.take(),
            goal_infos if packs_info else None,
        )

    def _step_games(self, read: Callable[[int], bytes]) -> list[Any]:
        results = []
        for index, game in enumerate(self._games):
            self._index, self._during = index, "step"
            results.append(game.step(read))
        self._index, self._during = None, "step"
        if read(1):
            raise malformed("a step has more actions than there are agents to act")
        return results

    def set_training_step(self, step: Any) -> None:
        if not is_count(step):
            raise malformed("a training step is a whole number")
        self._during = "set_training_step"
        for index, methods in enumerate(self._curricula):
            self._index = index
            for method in methods:
                method(step)
        self._index, self._during = None, "step"

    def omit_state(self) -> None:
        if self._games:
            self._roster.state = None

    def attributes(self) -> dict[str, str]:
        return attributes.digests(self._envs[0])

    def compute_reward(self, pairs: Any) -> dict[str, Any]:
        self._index, self._during = 0, "compute_reward"
        reply = self._goals.compute(pairs)
        self._index, self._during = None, "step"
        return reply

    def probe(self) -> bool | None:
        """Tell whether copies disturb each other. It plays them, so they are then used ones."""
        host = self._singles()
        if len(host._envs) < 2:
            raise malformed("a probe needs two copies")
        return probe.disturbed(functools.partial(host._play, 0), functools.partial(host._play, 1))

    def _singles(self) -> Host:
        """Return a host of the single envs that a trial can play, which a vector env may hold."""
        if not self._batch:
            return self
        host = copy.copy(self)
        host._batch, host._envs = None, self._batch.copies_to_try()
        host._resets = [seeding.Reset(env, [], self._request.seed_range) for env in host._envs]
        host._mask_methods = [next(iter(layers.methods(e, METHOD)), None) for e in host._envs]
        return host

    def trace(self, seeds: Any) -> list[list[int]]:
        """Play a copy for each seed, to show which task it is. They are then used ones."""
        if self._batch or not any(are_seeds(seeds, n + 1) for n in range(len(self._envs))):
            raise malformed("a trace takes a seed for each single env that it is to play")
        return [probe.trace(functools.partial(self._play, i), seed) for i, seed in enumerate(seeds)]

    def _play(self, index: int, seed: int) -> Iterator[Any]:
        """Yield what one copy returns to random legal actions, less its info."""
        if self._games:
            yield from self._games[index].play(seed, self._request)
        alone, env = copy.copy(self), self._envs[index]
        alone._envs, alone._mask_methods = [env], [self._mask_methods[index]]
        alone._resets = [self._resets[index]]
        alone._set_count(1)
        if seed not in self._random_actions:
            codecs = self._action, self._observation
            actions = probe.RandomActions(env.action_space, *codecs, seed, self._request)
            self._random_actions[seed] = actions
        act = self._random_actions[seed].player()
        observation = alone.reset([seed])
        yield observation
        while True:
            observation, *outcome, first, _, _ = alone.step(act(observation))
            yield observation, outcome, first
            observation = first or observation

    def render(self) -> dict[str, Any]:
        self._index, self._during = 0, "render"
        try:
            frame = (self._games or self._envs)[0].render()
            if self._batch and frame is not None:
                frame = frame[0]
        except NotImplementedError:
            frame = None
        except Exception as error:
            failure = self.explain(error)
            if "mujoco" in failure.traceback:
                failure.message += f"; {HEADLESS_FIX}"
            elif getattr(self._envs[0], "render_mode", None) != "rgb_array":
                failure.message += f"; {_RENDER_FIX}"
            raise failure from None
        if frame is None:
            raise violation(f"it drew nothing; {_RENDER_FIX}")
        shown = picture(frame)
        self._index, self._during = None, "step"
        return shown

    def close(self) -> BridgeError | None:
        """Close every env, once, and return the first failure."""
        errors = []
        envs, self._envs, self._during = self._envs, [], "close"
        for self._index, env in enumerate(envs):
            try:
                if hasattr(env, "close"):
                    env.close()
            except BaseException as error:
                errors.append(self.explain(error))
        return errors[0] if errors else None

    def explain(self, error: BaseException) -> BridgeError:
        """Say what went wrong, in which env and during what."""
        index, during = self._index, self._during
        if during == "step" and index is not None and not self._batch:
            during = f"step {self._games[index].elapsed if self._games else self._elapsed[index]}"
        return failures.explain(error, index, during)


def _render_fps(env: Any) -> float:
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        if (fps := float(env.metadata["render_fps"])) > 0:
            return fps
    return 0
