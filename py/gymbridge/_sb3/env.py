"""Describes the env that a model trained on, so that `gymbridge eval` can open it again."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from .._worker.arguments import tagged
from .._worker.atari import Recipe, is_game
from .._worker.spaces import Codec, Product, codec
from .classes import full_name, kind
from .pipeline import Pipeline

Fields = dict[str, Any]
Warn = Callable[[str], None]

# These change neither observations nor actions.
_PASSIVE = (
    *("Monitor", "RecordEpisodeStatistics", "RecordVideo", "HumanRendering", "RenderCollection"),
    "NormalizeReward",
)
_ATARI_MODULE = "stable_baselines3.common.atari_wrappers"
_ATARI = f"{_ATARI_MODULE}:AtariWrapper"
_NO_ID = "so the policy does not name its env; give eval one with --env"


def describe_space(space: gymnasium.Space[Any]) -> Fields:
    """Return a space as a manifest has it."""
    return _describe(codec(space, "the model"))


def _describe(space: Codec) -> Fields:
    if isinstance(space, Product):
        return {"kind": space.kind, "keys": space.keys, "parts": [*map(_describe, space.parts)]}
    (node,) = space.nodes()
    return node | {end: [*map(str, np.frombuffer(node[end], "<f8"))] for end in ("low", "high")}


def describe_env(pipeline: Pipeline, warn: Warn) -> Fields:
    """Return the manifest's `env`, less its spaces."""
    env: Fields = {"id": ""}
    if spec := _spec(pipeline.source, warn):
        env = _opener(spec, pipeline, warn)
    if pipeline.frames and "atari" not in env:
        env["frame_stack"] = pipeline.frames
    if pipeline.frames > 1 and "atari" in env:
        warn(
            f"the policy takes the last {pipeline.frames} observations on a new first axis; "
            "VecFrameStack begins a game with empty frames and our Atari recipe with copies of the "
            "first, so eval may act otherwise until the stack has filled"
        )
    return env


def _spec(source: Any, warn: Warn) -> EnvSpec | None:
    if kind(source) not in ("DummyVecEnv", "SubprocVecEnv"):
        if vars(source).get("venv") is not None:
            warn(f"the policy takes observations as {full_name(source)} gives them, {_NO_ID}")
        return None
    # A subprocess dies if asked for a spec that holds a lambda, as a Transform… wrapper's may.
    if kind(source) == "SubprocVecEnv" and (
        source.closed or "<Transform" in source.env_method("__str__", indices=0)[0]
    ):
        warn(f"the model's SubprocVecEnv is closed or has a Transform wrapper, {_NO_ID}")
        return None
    spec: EnvSpec | None = source.get_attr("spec", 0)[0]
    return spec if spec and spec.entry_point else None  # some envs make up a spec of their own


def _opener(spec: EnvSpec, pipeline: Pipeline, warn: Warn) -> Fields:
    registered = gymnasium.registry.get(spec.id) or EnvSpec(spec.id)
    args = {
        name: value
        for name, value in spec.kwargs.items()
        if name != "render_mode"
        and not (name in registered.kwargs and repr(registered.kwargs[name]) == repr(value))
    }
    if spec.max_episode_steps != registered.max_episode_steps:
        args["max_episode_steps"] = spec.max_episode_steps or -1
    try:
        args = _stored(args)
    except ValueError as unfit:
        warn(f"a policy cannot store the argument {unfit} of {spec.id}, {_NO_ID}")
        return {"id": ""}
    env: Fields = {"id": spec.id, "args": args, "max_steps": spec.max_episode_steps or 0}
    if spec.reward_threshold is not None and np.isfinite(spec.reward_threshold):
        env["reward_threshold"] = float(spec.reward_threshold)
    added = spec.additional_wrappers[len(registered.additional_wrappers) :]
    wrappers = [wrapper for wrapper in added if wrapper.name not in _PASSIVE]
    if is_game(spec):
        wrappers = _adopt_atari(env, spec, wrappers, pipeline)
    env["wrappers"] = [_wrapper(wrapper, warn) for wrapper in wrappers]
    return {name: value for name, value in env.items() if value not in ({}, [])}


def _adopt_atari(
    env: Fields, spec: EnvSpec, wrappers: list[WrapperSpec], pipeline: Pipeline
) -> list[WrapperSpec]:
    """Give `env` our recipe in place of AtariWrapper if it shows the same. Return the wrappers.

    The pixels differ slightly, because the recipe converts two screens to grayscale before it
    takes their maximum. In the first 200 steps of Pong, Seaquest, SpaceInvaders and MsPacman, at
    most 0.4% of the pixels differed by more than one level.
    """
    if not any(wrapper.entry_point == _ATARI for wrapper in wrappers):
        env["args"]["preprocess"] = False
        return wrappers
    parts = {wrapper.name for wrapper in wrappers}

    def setting(part: str, name: str, absent: float) -> Any:
        return pipeline.source.get_attr(name, 0)[0] if part in parts else absent

    settings = {
        "noop_max": setting("NoopResetEnv", "noop_max", 0),
        "frame_skip": setting("MaxAndSkipEnv", "_skip", 1),
        "screen_size": setting("WarpFrame", "width", 0),
    }
    sticky = setting("StickyActionEnv", "action_repeat_probability", 0)
    alone = all(wrapper.entry_point.startswith(_ATARI_MODULE) for wrapper in wrappers)
    if alone and not sticky and spec.kwargs.get("frameskip") == 1:
        recipe = Recipe(
            **settings,
            frame_stack=pipeline.frames or 1,
            clip_reward="ClipRewardEnv" in parts,
            terminal_on_life_loss="EpisodicLifeEnv" in parts,
        )
        env["atari"] = dataclasses.asdict(recipe)
        env["args"] |= {k: v for k, v in env["atari"].items() if v != getattr(Recipe(), k)}
        return []
    env["args"]["preprocess"] = False
    whole_games = {"terminal_on_life_loss": False, "clip_reward": False}
    args = settings | whole_games | {"action_repeat_probability": sticky}
    return [
        dataclasses.replace(wrapper, kwargs=args) if wrapper.entry_point == _ATARI else wrapper
        for wrapper in wrappers
        if wrapper.entry_point == _ATARI or not wrapper.entry_point.startswith(_ATARI_MODULE)
    ]


def _wrapper(wrapper: WrapperSpec, warn: Warn) -> Fields:
    with contextlib.suppress(ValueError):
        if wrapper.kwargs is not None:
            args = _stored(wrapper.kwargs)
            return {"name": wrapper.entry_point} | ({"args": args} if args else {})
    warn(
        f"the policy names the wrapper {wrapper.entry_point}, but cannot store its arguments; "
        "if it has any, give them to eval with --wrapper"
    )
    return {"name": wrapper.entry_point}


def _stored(args: Fields) -> Fields:
    """Return arguments as a manifest holds them, or raise a ValueError with one's name."""
    stored = {}
    for name, value in args.items():
        try:
            stored[name] = tagged(value)
            json.dumps(stored[name], allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError(name) from None
    return stored
