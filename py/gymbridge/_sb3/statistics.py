"""Refuses a model whose observations may have been normalised by statistics that it lacks."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from .classes import ancestors
from .inputs import is_image
from .pipeline import Pipeline

_FIX = (
    "pass VecNormalize.load(path, env) as vec_normalize, or if the model saw raw observations, "
    "pass vec_normalize=False"
)


def refuse_missing_statistics(model: Any, pipeline: Pipeline) -> None:
    """Raise a ValueError unless the model has its VecNormalize, or can be taken to need none."""
    space = model.observation_space
    parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
    # VecNormalize takes only a Box, and gives an image another space.
    keys = [k for k, part in parts.items() if isinstance(part, spaces.Box) and not is_image(part)]
    if pipeline.normalizer is not None or model._last_original_obs is None or not keys:
        return
    # An on-policy model keeps raw observations only beside normalised ones.
    if "OnPolicyAlgorithm" in ancestors(model):
        raise ValueError(
            f"the model was trained with a VecNormalize, whose statistics its file lacks; {_FIX}"
        )
    # An off-policy one always keeps them. The env that it was given is the caller's word.
    if model.env is None and not all(_was_raw(model, key) for key in keys):
        raise ValueError(
            "the model has no env, and the file of an off-policy model does not say whether it "
            f"was trained with a VecNormalize; load it with the env that it trained on, or {_FIX}"
        )


def _was_raw(model: Any, key: str) -> bool:
    """Report whether the model's last observation cannot have come out of a VecNormalize."""
    if model._last_obs is None:
        return False
    seen, raw = (obs[key] if key else obs for obs in (model._last_obs, model._last_original_obs))
    return bool(seen.dtype != np.float32 or (np.array_equal(seen, raw) and seen.any()))
