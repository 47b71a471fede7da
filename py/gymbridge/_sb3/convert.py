"""The conversion, from end to end."""

from __future__ import annotations

import math
import os
import warnings
from pathlib import Path
from typing import Any

from gymnasium import spaces

from .. import _redact
from .._policy import Policy
from .._policy.convert import convert
from .._policy.file import Tensors
from . import file
from .actor import read_actor
from .classes import ancestors, full_name
from .env import Warn, describe_env, describe_space
from .inputs import Inputs, frame_padding, is_image, read_inputs, refuse_start
from .pipeline import Pipeline, find_pipeline
from .statistics import refuse_missing_statistics

_LEARNERS = (
    *("PPO", "A2C", "TRPO", "MaskablePPO", "RecurrentPPO"),
    *("DQN", "QRDQN", "SAC", "TD3", "DDPG", "TQC"),
)


def from_sb3(model: Any, out: str | os.PathLike[str], vec_normalize: Any = None) -> Policy:
    """Write a Stable-Baselines3 or sb3-contrib model as the policy file `out`, and return that.

    The policy gives the model's deterministic actions for raw observations: it holds the
    statistics of `vec_normalize`, or else of a VecNormalize around the model's env. Load the model
    with its env, so that the policy takes images and stacked frames as gymbridge gives them, and
    names that env. A network with an operation that cannot be traced raises a ValueError, and
    so do statistics that may be missing. `vec_normalize=False` states that the model needs none.
    """
    learner, path = _learner(model), Path(out).expanduser().absolute()
    from .network import hidden_units, write_network  # Only this needs PyTorch.

    file.refuse_to_replace(path)
    refuse_start(model.action_space, "action")
    notes: list[str] = []
    actor, pipeline = read_actor(model.policy), find_pipeline(model, vec_normalize)
    if vec_normalize is None:
        refuse_missing_statistics(model, pipeline)
    env = describe_env(pipeline, notes.append)
    inputs = read_inputs(model, pipeline, atari="atari" in env)
    _warn_of_images(model, pipeline, inputs, notes.append)
    if "frame_stack" in env:
        env["frame_padding"] = frame_padding(pipeline, inputs)
    device = model.policy.device
    try:
        model.policy.cpu()
        network, tensors = write_network(inputs, actor)
    finally:
        model.policy.to(device)
    env["observation"] = describe_space(inputs.space)
    env["action"] = describe_space(model.action_space)
    manifest = {
        "algo": "ppo" if learner.endswith("PPO") else learner.lower(),
        "env": env,
        "head": actor.head,
        "network": network,
        "normalize": bool(inputs.normalizer),
        # The model acted without any mask that its env gave.
        "mask": "unseen" if isinstance(model.action_space, spaces.Box) else "ignored",
    }
    if learner == "MaskablePPO":
        manifest["mask"], env["mask_source"] = "used", "method"
    if actor.lstm is not None:
        manifest["memory"] = {"cell": "lstm", "hidden": hidden_units(actor)}
    if actor.log_std is not None:
        tensors["log_std"] = actor.log_std
    if actor.head == "q" and (scaler := pipeline.normalizer) is not None and scaler.norm_reward:
        manifest["reward_unit"] = math.sqrt(scaler.ret_rms.var + scaler.epsilon)
    manifest["env"] = _redact.env(env)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    file.write(path, *convert(manifest, Tensors(tensors | inputs.normalizer)))
    return Policy.load(path)


def _learner(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        raise TypeError(
            "from_sb3 takes a loaded model, since opening its file runs code from it; "
            f"if you trust that, pass PPO.load({os.fspath(model)!r}) or the like"
        )
    for name in ancestors(model):
        if name in _LEARNERS:
            return name
    raise TypeError(f"from_sb3 cannot convert {full_name(model)}; it takes {', '.join(_LEARNERS)}")


def _warn_of_images(model: Any, pipeline: Pipeline, inputs: Inputs, warn: Warn) -> None:
    for part in inputs.parts.values():
        if pipeline.source is model and is_image(part.space):
            warn(
                f"the model has no env, so the policy takes images as {part.space.shape}, with "
                "channels first; if the env gives them otherwise, load the model with env="
            )
