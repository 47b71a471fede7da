"""The state of a recurrent policy, in the form that sb3-contrib gives it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .file import Array
from .primitives import whole

_PARTS = {"lstm": ("h", "c"), "gru": ("h",)}


class Memory:
    """A network has a state as the end of a row, and a caller as arrays of 1 × envs × hidden."""

    def __init__(self, description: dict[str, Any]) -> None:
        self._parts = _PARTS[description["cell"]]
        self._hidden = whole(description, "hidden", of="its memory")
        self.size = len(self._parts) * self._hidden

    def read(self, state: Any, episode_start: Any, envs: int) -> Array:
        """Return a row for each env, which is 0 where its episode starts."""
        starts = _array(False if episode_start is None else episode_start)
        if starts.dtype.kind not in "biuf" or not np.isin(starts, (0, 1)).all():
            raise ValueError("episode_start must hold only False and True, or 0 and 1")
        if starts.shape not in ((), (envs,)):
            raise ValueError(f"episode_start has the shape {starts.shape}, not {(envs,)}")
        if state is None:
            return np.zeros((envs, self.size), np.float32)
        return np.where(starts.reshape(-1, 1), np.float32(0), self._joined(state, envs))

    def _joined(self, state: Any, envs: int) -> Array:
        remedy = "pass what predict last returned for these envs, or None at first"
        if not isinstance(state, tuple | list) or len(state) != len(self._parts):
            names = ", ".join(self._parts)
            raise ValueError(f"state must be a tuple that holds {names}; {remedy}")
        parts, shape = [_array(part) for part in state], (1, envs, self._hidden)
        for name, part in zip(self._parts, parts, strict=True):
            if part.dtype.kind not in "iuf" or not np.isfinite(part.astype(np.float32)).all():
                raise ValueError(f"state's {name} must be an array of finite numbers; {remedy}")
            if part.shape != shape:
                raise ValueError(
                    f"state's {name} has the shape {part.shape}, not {shape}; {remedy}"
                )
        return np.concatenate([part[0] for part in parts], axis=1, dtype=np.float32)

    def split(self, rows: Array) -> tuple[Array, ...]:
        """Return the state that those rows hold."""
        return tuple(part.copy() for part in np.split(rows[None], len(self._parts), axis=2))


def _array(value: Any) -> Array:
    try:
        return np.asarray(value)
    except ValueError:  # ragged
        return np.asarray(None)
