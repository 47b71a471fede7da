"""Matches the features that a policy makes of an observation with those that a model made."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from .._policy.file import Array
from .._policy.spaces import Leaf
from .classes import kind
from .env import describe_space
from .pipeline import Pipeline

_CLIP = 10  # where a policy's normaliser clips every feature
_WIDEST_CLIP = 1000  # that is worth scaling to fit
_LOAD_WITH_ENV = "load the model with env= the env and wrappers that it trained on"


@dataclasses.dataclass
class Input:
    """One array of the observation. The model's features are `gain` times ours, in `order`."""

    space: spaces.Space[Any]
    start: int  # of its features
    order: Array  # in the shape that the model gets: each element's index among those features
    gain: float
    reach: float  # the largest size of a feature
    mean: Array | None = None
    scale: Array | None = None
    per_frame: bool = False  # whether those were applied before the frames were stacked


@dataclasses.dataclass
class Inputs:
    """The observation. `parts` has a Dict's arrays in our order, or the one array under ""."""

    space: spaces.Space[Any]
    parts: dict[str, Input]
    width: int
    # At most one is set: the tensors of the policy's normaliser, or if that would clip where the
    # model did not, the rows of mean, scale and limit with which the network must normalise.
    normalizer: dict[str, Array]
    own_normalizer: tuple[Array, Array, Array] | None = None


def read_inputs(model: Any, pipeline: Pipeline, atari: bool) -> Inputs:
    """Return what the policy takes. With `atari`, its frames have no axis for their one channel."""
    given, wanted = _parts(pipeline.source), _parts(model)
    if given.keys() != wanted.keys():
        raise ValueError(_mismatch(pipeline.source.observation_space, model.observation_space))
    statistics = _statistics(pipeline.normalizer, wanted)
    parts, width = {}, 0
    for key in sorted(wanted):
        frame = given[key]
        if key in statistics and (key or kind(pipeline.source) == "VecNormalize"):
            frame = _undo_image_space(frame, pipeline.normalizer.clip_obs)
        parts[key] = _input(model, pipeline, key, frame, statistics.get(key), width, atari)
        width += parts[key].order.size
    by_key = {key: part.space for key, part in parts.items()}
    space = spaces.Dict(by_key) if isinstance(model.observation_space, spaces.Dict) else by_key[""]
    inputs = Inputs(space, parts, width, {})
    if statistics:
        _normalize(inputs, float(pipeline.normalizer.clip_obs))
    return inputs


def frame_padding(pipeline: Pipeline, inputs: Inputs) -> list[float]:
    """Return the raw frame that a VecFrameStack's empty one stands for, leaf after leaf."""
    frames = []
    for part in inputs.parts.values():
        frame = np.zeros(part.order.size // pipeline.frames)
        if part.per_frame and part.mean is not None:
            frame = part.mean[: frame.size] * (255 if _leaf(part.space).image else 1)
        frames.append(frame)
    padding = np.concatenate(frames)
    return [*map(float, padding)] if padding.any() else [0.0]


def is_image(space: spaces.Space[Any]) -> bool:
    """Report whether Stable-Baselines3 takes a space for an image."""
    return _leaf(space).image and len(space.shape or ()) == 3


def refuse_start(space: spaces.Space[Any], name: str) -> None:
    """Refuse choices that do not count from 0, as Stable-Baselines3 takes all to."""
    if np.any(getattr(space, "start", 0)):
        raise ValueError(
            f"the model's {name} is {space}, whose start Stable-Baselines3 ignores; "
            "load it with custom_objects that give the space a start of 0"
        )


def _leaf(space: spaces.Space[Any]) -> Leaf:
    return Leaf(describe_space(space), "observation")


def _parts(holder: Any) -> dict[str, Any]:
    space = holder.observation_space
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {"": space}


def _mismatch(given: object, wanted: object) -> str:
    return f"the env or vec_normalize gives {given}, but the model takes {wanted}; {_LOAD_WITH_ENV}"


def _statistics(normalizer: Any, parts: dict[str, Any]) -> dict[str, Any]:
    """Return the RunningMeanStd of each array that is normalised."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    found = {"": normalizer.obs_rms}
    if isinstance(normalizer.obs_rms, dict):
        found = {key: normalizer.obs_rms[key] for key in normalizer.norm_obs_keys}
    if not all(isinstance(parts.get(key), spaces.Box) for key in found):
        raise ValueError(_mismatch(normalizer.observation_space, parts.get("", parts)))
    return found


def _undo_image_space(space: Any, clip: float) -> Any:
    """VecNormalize replaces the space of an image: inside a Dict, that of the env itself too."""
    if len(space.shape) == 3 and space == spaces.Box(-clip, clip, space.shape):
        return spaces.Box(0, 255, space.shape, np.uint8)
    return space


def _input(
    model: Any, pipeline: Pipeline, key: str, frame: Any, moments: Any, start: int, atari: bool
) -> Input:
    wanted = _parts(model)[key]
    refuse_start(wanted, "observation")
    if not isinstance(wanted, spaces.Box):
        bits = wanted.shape if isinstance(wanted, spaces.MultiBinary) else -1
        return Input(wanted, start, np.arange(_leaf(wanted).width).reshape(bits), gain=1, reach=1)
    stages = _stages(frame, [_parts(step)[key] for step in (*pipeline.reshapers, model)], pipeline)
    space = frame
    if pipeline.frames or atari:
        shape = len(stages[0]), *frame.shape
        low, high = (np.broadcast_to(end, shape) for end in (frame.low, frame.high))
        low, high = (low[..., 0], high[..., 0]) if atari else (low, high)
        space = spaces.Box(low, high, dtype=frame.dtype)
    ours = 255 if _leaf(space).image else 1
    theirs = 255 if is_image(wanted) and model.policy.normalize_images else 1
    reach = float(np.abs(np.array([frame.low, frame.high], float)).max()) / ours
    if moments is None:
        return Input(space, start, stages[-1][0], ours / theirs, reach)
    # The statistics may be of one frame or of a stack: their shape tells where they were taken.
    stage = next((stage for stage in stages if stage.shape[1:] == moments.mean.shape), None)
    if stage is None:
        raise ValueError(_mismatch(f"the shape {moments.mean.shape}", wanted.shape))
    mean, scale = np.empty((2, stage.size))
    mean[stage] = moments.mean / ours
    scale[stage] = ours / np.sqrt(moments.var + pipeline.normalizer.epsilon)
    return Input(space, start, stages[-1][0], 1 / theirs, reach, mean, scale, len(stage) > 1)


def _stages(frame: Any, steps: list[Any], pipeline: Pipeline) -> list[Array]:
    """Send the indices of our features through the wrappers, given the space that each gives.

    The first axis of a stage counts the frames that are still apart.
    """
    shape = pipeline.frames or 1, *frame.shape
    stages = [np.arange(np.prod(shape)).reshape(shape)]
    for step, space in zip([*pipeline.reshapers, None], steps, strict=True):
        last = stages[-1]
        # A model transposes an image by itself, if its env has not.
        transposes = kind(step) == "VecTransposeImage" or is_image(space)
        if kind(step) == "VecFrameStack":
            channels_first = space.shape[0] != last.shape[1]
            last = np.concatenate(last, axis=0 if channels_first else -1)[None]
        elif transposes and last.ndim == 4 and last.shape[1:] != space.shape:
            last = last.transpose(0, 3, 1, 2)
        if last.shape[1:] != space.shape:
            raise ValueError(_mismatch(f"the shape {last.shape[1:]}", space.shape))
        stages.append(last)
    return stages


def _normalize(inputs: Inputs, clip: float) -> None:
    mean, scale = np.zeros(inputs.width), np.ones(inputs.width)
    limit = np.full(inputs.width, np.finfo(np.float32).max, float)
    raw = [part for part in inputs.parts.values() if part.mean is None]
    fits = 0 < clip <= _WIDEST_CLIP and all(part.reach <= _CLIP for part in raw)
    # Clipping at ±clip is clipping at ±10 what has been shrunk, and letting the weights undo that.
    shrink = clip / _CLIP if fits else 1
    for part in inputs.parts.values():
        if part.mean is not None and part.scale is not None:
            own = slice(part.start, part.start + part.order.size)
            mean[own], scale[own] = part.mean, part.scale / shrink
            limit[own] = np.minimum(limit[own], clip)
            part.gain *= shrink
    if fits:
        inputs.normalizer = {"obs_mean": mean, "obs_scale": scale}
    else:
        inputs.own_normalizer = mean, scale, limit
