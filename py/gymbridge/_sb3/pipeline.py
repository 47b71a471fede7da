"""The vector wrappers between an env and a model."""

from __future__ import annotations

import dataclasses
from typing import Any

from gymnasium.wrappers import NormalizeObservation

from .classes import ancestors, full_name, kind

_PASSIVE = "VecCheckNan", "VecMonitor", "VecVideoRecorder"


@dataclasses.dataclass
class Pipeline:
    """The work that the policy takes over from those wrappers."""

    source: Any  # what gives the policy's observations: a vector env, or failing that the model
    reshapers: list[Any]  # each VecFrameStack and VecTransposeImage, the innermost first
    frames: int  # in a stack, or 0
    normalizer: Any  # a VecNormalize, or None


def find_pipeline(model: Any, vec_normalize: Any) -> Pipeline:
    """Look through the model's env, or if it has none through that of `vec_normalize`."""
    if vec_normalize is False:
        vec_normalize = None
    if vec_normalize is not None and kind(vec_normalize) != "VecNormalize":
        raise TypeError(
            f"vec_normalize is a {full_name(vec_normalize)}; give a stock VecNormalize, "
            "such as VecNormalize.load(path, env) returns"
        )
    layers = _layers(model.env if model.env is not None else vec_normalize)
    if layers:
        _refuse_own_statistics(layers[-1])
    pipeline = Pipeline(model, [], 0, None)
    for depth, layer in enumerate(layers):
        pipeline.source = layer
        if kind(layer) == "VecNormalize" and pipeline.normalizer is None:
            pipeline.normalizer = layer
        elif kind(layer) == "VecFrameStack" and not pipeline.frames:
            pipeline.frames = int(layer.stacked_obs.n_stack)
            pipeline.reshapers.insert(0, layer)
        elif kind(layer) == "VecTransposeImage":
            pipeline.reshapers.insert(0, layer)
        elif kind(layer) not in _PASSIVE:
            _refuse_hidden_statistics(layers[depth:])
            break
    if vec_normalize is not None:
        pipeline.normalizer = vec_normalize
    return pipeline


def _layers(env: Any) -> list[Any]:
    """Return a vector env's wrappers from the outermost in, and then the env itself."""
    return [] if env is None else [env, *_layers(vars(env).get("venv"))]


def _refuse_hidden_statistics(layers: list[Any]) -> None:
    if any("VecNormalize" in ancestors(layer) and layer.norm_obs for layer in layers):
        raise ValueError(
            f"the model's env has the wrapper {full_name(layers[0])}, which is or lies around a "
            "VecNormalize that a policy cannot hold; use one stock VecNormalize, outside it"
        )


def _refuse_own_statistics(envs: Any) -> None:
    if kind(envs) not in ("DummyVecEnv", "SubprocVecEnv") or getattr(envs, "closed", False):
        return
    if any(envs.env_is_wrapped(NormalizeObservation)):
        raise ValueError(
            "the model's env has a NormalizeObservation wrapper, whose statistics differ in each "
            "copy of the env and are in no file; make a VecNormalize(env, clip_obs=np.inf) around "
            "the env without that wrapper, set its obs_rms to the trained wrapper's, and convert "
            "the model with it as model.env"
        )
