"""Opens a policy for as many entities as a call gives it, as Go's Policy.Resize does."""

from __future__ import annotations

import copy
import functools
from typing import Any

import numpy as np

from .file import Tensors
from .graph import Graph, open_graph
from .spaces import Sequence, Spaces, parse

_KEPT = 64  # graphs of other sizes


class Resizer:
    """Finds the spaces and the graph that suit the sets of an observation.

    A critic gives its policy's `env`, whose observation is the first part of its own.
    """

    def __init__(
        self, spaces: Spaces, graph: Graph, tensors: Tensors, env: dict[str, Any] | None = None
    ) -> None:
        self._spaces, self._graph, self._tensors = spaces, graph, tensors
        self._open = functools.lru_cache(_KEPT)(self._resize)
        self._is_critic, env = env is not None, env or spaces.manifest["env"]
        prefix, parts = "0/" * self._is_critic, dict(_parts(env["observation"], ""))
        # These are the keys of the set that the actions choose from, and of their mask.
        self._over, self._mask, self._options = "", "", 1
        if over := env.get("action_over"):
            actions, slots = parse(env["action"], "action").options[0], parts[over]["shape"][0]
            self._over, self._options = prefix + over, actions // slots
            mask = parts.get("action_mask", {}).get("shape")
            if mask and np.prod(mask) == actions and mask[0] % slots == 0:
                self._mask = prefix + "action_mask"

    def fit(self, observation: Any, masks: Any = None) -> tuple[Spaces, Graph]:
        """A Box gives its own rows. A Sequence takes those of the mask, or grows as it must."""
        own, limits = self._spaces, {}
        if not own.sets:
            return own, self._graph
        needs = [*own.observation.measure(observation)]
        if self._mask:
            masks = (observation[0] if self._is_critic else observation)["action_mask"]
        for part, n in needs:
            first = part.leaves[0]
            if isinstance(part, Sequence):
                n = max(n, first.slots)
            if isinstance(part, Sequence) and own.keys[first] == self._over and np.ndim(masks):
                n = np.shape(masks)[-1] // self._options or n
            if n != first.slots:
                limits[own.keys[first]] = n
        return self._open(tuple(limits.items())) if limits else (own, self._graph)

    def _resize(self, limits: tuple[tuple[str, int], ...]) -> tuple[Spaces, Graph]:
        manifest, old = copy.deepcopy(self._spaces.manifest), self._spaces
        try:
            for key, n in limits:
                self._set_limit(manifest["env"], key, n)
            new = Spaces(manifest)
            tensors = _move(manifest, self._tensors, old, new)
            return new, open_graph(manifest, tensors, new, limited=True)
        except ValueError as error:
            own = {old.keys[first]: first.slots for first, _ in old.sets}
            raise ValueError(
                f"the policy's network has the limits {own}, and cannot take {dict(limits)}; only "
                "the built-in network, or one of nn.Layers that pools over its entities, serves "
                f"any number ({error})"
            ) from None

    def _set_limit(self, env: dict[str, Any], key: str, n: int) -> None:
        parts = dict(_parts(env["observation"], ""))
        if key == self._over and self._mask:
            mask = parts[self._mask]
            _set_rows(mask, mask["shape"][0] // parts[key]["shape"][0] * n)
        if key == env.get("action_over"):
            env["action"]["high"] = [float(env["action"]["low"][0]) + self._options * n - 1]
        _set_rows(parts[key], n)


def _parts(space: dict[str, Any], key: str) -> Any:
    if space["kind"] not in ("Tuple", "Dict"):
        yield key or "observation", space
        return
    for i, part in enumerate(space.get("parts", ())):
        name = space["keys"][i] if space["kind"] == "Dict" else str(i)
        yield from _parts(part, f"{key}/{name}" if key else name)


def _set_rows(space: dict[str, Any], n: int) -> None:
    rows, space["shape"][0] = space["shape"][0], n
    for end in "low", "high":
        if len(bounds := space.get(end, ())) > 1:
            space[end] = bounds[: len(bounds) // rows] * n


def _move(manifest: dict[str, Any], tensors: Tensors, old: Spaces, new: Spaces) -> Tensors:
    """Make both graphs read the features where they now lie. Return the tensors that go with them.

    The operations on entities store no sizes, so only slices and statistics change.
    """
    before, after = (np.cumsum([0, *(x.width for x in s.observation.leaves)]) for s in (old, new))

    def move(column: int) -> int:
        leaf = np.searchsorted(before, column, "right") - 1
        return int(after[leaf] + column - before[leaf])

    network, tensors = manifest["network"], Tensors(tensors)
    inputs, outputs = network["widths"]
    more = (
        (outputs - old.state_size) // old.choices * (new.choices - old.choices) if old.chosen else 0
    )
    network["widths"] = [move(inputs), outputs + more]
    starts = {}  # of each node that is a slice of the network's input
    for i, node in enumerate(network["graph"]["nodes"]):
        args = node.get("args") or {}
        if node["op"] == "input":
            starts[i], args["cols"] = 0, move(args["cols"])
        elif node["op"] == "columns" and (start := starts.get(node["in"][0])) is not None:
            starts[i] = start + args.get("from", 0)
            for end in "from", "to":
                args[end] = move(start + args.get(end, 0)) - move(start)

    nodes = manifest["graph"]["nodes"]
    at = [node["op"] for node in nodes].index("network")
    for i, node in enumerate(nodes):
        args = node.get("args") or {}
        if node["op"] == "tensor" and i < at:  # Every slot has the same statistics.
            parts = zip(np.split(tensors[args["name"]], before[1:-1]), np.diff(after), strict=True)
            vector = np.concatenate([np.resize(part, width) for part, width in parts if part.size])
            tensors[args["name"]], args["cols"] = vector, len(vector)
        elif node["op"] == "columns" and (i < at or node["in"] == [at]):
            for end in args:
                args[end] = move(args[end]) if i < at else args[end] and args[end] + more
    return tensors
