"""Atari games for Python programs."""

from __future__ import annotations

import importlib
from typing import Any

import gymnasium

from ._worker.atari import Preprocessed, is_game, take_recipe


def make_atari(env_id: str, **args: Any) -> gymnasium.Env[Any, Any]:
    """Return an Atari game as the learners see it, with raw rewards and whole games.

    `args` are the settings of docs/pixels.md and those of ale-py. For a trained policy, pass its
    `env_id` and `env_args`.
    """
    importlib.import_module("ale_py")  # registers the games
    spec = gymnasium.spec(env_id.removeprefix("ale_py:"))
    if not is_game(spec):
        raise ValueError(f"{env_id} is not an Atari game; use gymnasium.make")
    limit, recipe = args.pop("max_episode_steps", -1), take_recipe(spec, args)
    env = gymnasium.make(spec, **args)
    env = Preprocessed(env, recipe) if recipe else env
    return gymnasium.wrappers.TimeLimit(env, limit) if limit > 0 else env
