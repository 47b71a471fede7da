"""From a network's outputs to an env's actions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .features import Leaf, Product, parse
from .file import Array


class Actions:
    """An action space. A head has the outputs of its discrete leaves, and then of its Boxes."""

    def __init__(self, space: dict[str, Any], limit: float) -> None:
        self._root, self._limit = parse(space, "action"), limit
        self.kind: str = space["kind"]
        leaves = list(_leaves(self._root))
        self._choices = [leaf for leaf in leaves if leaf.kind != "Box"]
        self._boxes = [leaf for leaf in leaves if leaf.kind == "Box"]
        options = [int(n) for leaf in self._choices for n in leaf.choices]
        self.logits, self.numbers = sum(options), sum(leaf.size for leaf in self._boxes)
        self._edges = np.cumsum(options)[:-1]

    def groups(self, scores: Array) -> list[Array]:
        """Return the columns of each discrete element."""
        return np.split(scores, self._edges, axis=1) if self.logits else []

    def allowed(self, masks: Any, rows: int, name: str = "action_masks") -> Array:
        """Return checked masks as rows of bools."""
        if not self.logits:
            raise ValueError(f"{name} applies to discrete actions, not {self.kind}")
        shape = rows, self.logits
        array = np.asarray(masks) if self.kind == "Discrete" else _joined(masks)
        if array.size != rows * self.logits or array.shape[-1:] != shape[1:]:
            raise ValueError(f"{name} has the shape {array.shape}, not {shape}")
        if array.dtype.kind not in "biuf" or not np.isin(array, (0, 1)).all():
            raise ValueError(f"{name} must hold only 0 and 1, or False and True")
        allowed = array.astype(bool).reshape(shape)
        if not all(group.any(axis=1).all() for group in self.groups(allowed)):
            raise ValueError("an action mask allows no action; allow one, or end the episode")
        return allowed

    def decode(self, scores: Array, numbers: Array, batched: bool) -> Any:
        """Return the env's actions, for the best scores and numbers where ±1 are the bounds."""
        indices = np.empty((len(scores), len(groups := self.groups(scores))), int)
        for element, group in enumerate(groups):
            indices[:, element] = group.argmax(axis=1)
        values = {}
        for leaves, chosen in (self._choices, indices), (self._boxes, numbers):
            for leaf in leaves:
                batch = leaf.decode(chosen[:, : leaf.size], self._limit)
                chosen = chosen[:, leaf.size :]
                if batched:
                    values[leaf] = batch
                else:  # envs use a Discrete action as a key, which an array cannot be
                    values[leaf] = batch[0] if leaf.kind == "Discrete" else batch[0, ...]
        return _assemble(self._root, values)


def _joined(masks: Any) -> Array:
    """Lay side by side the parts of a mask, which Gymnasium gives as a tuple or a dict."""
    if isinstance(masks, Mapping):
        masks = tuple(masks[key] for key in sorted(masks, key=str))
    if isinstance(masks, tuple) and not all(map(np.isscalar, masks)):
        return np.concatenate([_joined(part) for part in masks if part is not None], axis=-1)
    return np.asarray(masks)


def _leaves(space: Leaf | Product) -> Iterator[Leaf]:
    if isinstance(space, Leaf):
        yield space
    else:
        for part in space.parts:
            yield from _leaves(part)


def _assemble(space: Leaf | Product, values: dict[Leaf, Any]) -> Any:
    if isinstance(space, Leaf):
        return values[space]
    parts = [_assemble(part, values) for part in space.parts]
    return tuple(parts) if space.keys is None else dict(zip(space.keys, parts, strict=True))
