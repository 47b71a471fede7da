"""Reads the critic that lies beside a policy's file."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .agents import others
from .convert import convert
from .file import Array, Tensors, checking, fingerprint, read
from .graph import Graph, open_graph
from .primitives import Feed
from .resize import Resizer
from .spaces import Spaces, parse


class CriticFile:
    """The file is read with the policy, since a run may replace both. It is checked when used."""

    def __init__(self, policy_path: Path) -> None:
        name = policy_path.name.removesuffix(".safetensors") + ".critic.safetensors"
        self._path, self._opened = policy_path.with_name(name), dict[int, Critic]()
        self._content: bytes | OSError
        try:
            self._content = self._path.read_bytes()
        except OSError as error:
            self._content = error.with_traceback(None)  # whose frames would keep the policy alive

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}  # a graph does not pickle

    def open(self, number: int, file: bytes, policy: dict[str, Any], tensors: Tensors) -> Critic:
        """Return the critic of a policy, which has that number in its file."""
        if number not in self._opened:
            self._opened[number] = self._open(number, file, policy, tensors)
        return self._opened[number]

    def _open(self, number: int, file: bytes, policy: dict[str, Any], tensors: Tensors) -> Critic:
        has_values = policy["head"] in ("q", "atoms")
        if isinstance(self._content, FileNotFoundError):
            if has_values:
                return Critic(policy, tensors, policy)
            raise ValueError(
                f"this {policy['algo']} policy has no critic: there is no {self._path}. Runs of "
                "reinforce, clones, imported policies, baseline=linear and runs of earlier "
                "releases have none"
            )
        if isinstance(self._content, OSError):
            raise self._content
        manifest, tensors, _ = read(self._path, self._content)
        with checking(self._path):
            if manifest.get("critic_of") == fingerprint(file):
                members = [(manifest, tensors), *others(manifest, tensors)]
                return Critic(*members[number], policy)
        raise ValueError(
            f"{self._path} is the critic of another policy; copy both files from the run "
            "together, or load again if the run was saving"
        )


class Critic:
    """A graph that gives one value, or one for each action if it is a policy that has values."""

    def __init__(self, manifest: dict[str, Any], tensors: Tensors, policy: dict[str, Any]) -> None:
        self._has_values = has_values = policy["head"] in ("q", "atoms")
        self.takes_action = has_values or "action_inputs" in manifest
        self._takes_state = manifest.get("takes_state")
        self._offsets = np.array(manifest.get("step_offsets", ()), float)
        self._spaces, limited = Spaces(manifest), manifest["network"]["kind"] == "graph"
        with np.errstate(all="ignore"):
            if "graph" not in manifest:
                manifest, tensors = convert(manifest, tensors)
            graph = open_graph(manifest, tensors, self._spaces, limited)
        self._resizer = Resizer(self._spaces, graph, tensors, None if has_values else policy["env"])
        self._arguments = functools.lru_cache(self._name_arguments)

    def _name_arguments(self, spaces: Spaces) -> Spaces:
        """Calls are checked against a Tuple whose parts have the names of their arguments."""
        env = spaces.manifest["env"]
        observation, action = env["observation"], env["action"]
        parts = [observation, action] if self._has_values else observation["parts"]
        arguments = Spaces({"env": {"observation": _tuple(parts), "action": action}})
        named = zip(parts, ("observation", "action"), strict=False)
        vars(arguments.observation)["parts"] = [parse(*part) for part in named]
        return arguments

    def read(self, inputs: list[Any], step: Any, episode: bool) -> Any:
        """Return the value of an observation and any action, or those of a batch."""
        if self._takes_state and not (isinstance(inputs[0], tuple) and len(inputs[0]) == 2):
            raise ValueError(
                "with central_value, the critic takes a pair: the agent's observation, and the "
                "game's state(), or else a tuple of all the agents' observations"
            )
        with np.errstate(all="ignore"):  # what is not finite is refused by name
            spaces, graph = self._resizer.fit(inputs[0] if self._has_values else inputs)
            leaves, batched = self._arguments(spaces).read_observation(inputs)
            rows = np.arange(len(leaves[0]))
            offsets = self._offsets_at(rows if episode and step is None else step, len(rows))
            if spaces.state_size:
                values = self._remember(graph, leaves, episode)
            else:
                values = _run(graph, leaves)[0]
        column = leaves[-1][:, 0] - self._spaces.action.leaves[0].low if self._has_values else 0
        values = values[rows, 0, np.asarray(column, np.int64)] + offsets
        return values.astype(np.float32) if batched else float(values[0])

    def _remember(self, graph: Graph, leaves: list[Array], episode: bool) -> Array:
        if not episode:
            raise ValueError(
                "the critic of a recurrent policy has a memory of its own; pass an episode's "
                "observations from its start as a batch, with episode=True"
            )
        values = np.empty((len(leaves[0]), 1, 1), np.float32)
        state = self._spaces.read_state(None, None, 1)
        for t in range(len(values)):
            values[t : t + 1], after = _run(graph, [leaf[t : t + 1] for leaf in leaves], state)
            state = after[:, 0]
        return values

    def _offsets_at(self, step: Any, rows: int) -> Any:
        if not (length := len(self._offsets)):
            return 0
        steps = np.asarray(step)
        whole = steps.dtype.kind in "iu" and steps.shape in ((), (rows,))
        if not whole or ((steps < 0) | (steps >= length)).any():
            raise ValueError(
                "robust_reward took an offset out of each reward, so a value depends on the steps "
                f"that are left; pass step=, a number from 0 to {length - 1} for each observation"
            )
        return self._offsets[steps]


_UNUSED = np.random.default_rng(0)  # values draw nothing


def _run(graph: Graph, leaves: list[Array], state: Array | None = None) -> Sequence[Array]:
    return graph.run("values", Feed(leaves, state, None, _UNUSED))


def _tuple(parts: list[Any]) -> dict[str, Any]:
    return {"kind": "Tuple", "parts": parts}
