"""A policy that Go trained, acting in NumPy."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._worker.arguments import typed
from .agents import Roster, others
from .child import GoNetwork
from .convert import convert
from .critic import Critic, CriticFile
from .file import Array, Tensors, checking, read
from .graph import open_graph
from .primitives import Feed
from .resize import Resizer
from .spaces import Spaces


class Policy:
    """A trained policy, from `Policy.load` or `gymbridge.train`.

    `algo`, `env_id` and `env_args` say what it was trained with. It expects observations that
    have been through `wrappers` and then a stack of `frame_stack`, if that is not 0; `atari` holds
    the settings of `make_atari` for an Atari game. `path` is its file. `run` is its run folder, if
    it came from one, and `results` is what `train` measured.

    `recurrent` is "lstm" or "gru" if it has memory, and else None. `critic_only` lists the keys of
    the observation that it does not read. A pickled policy does not need its file.

    The policy of a game holds those of all its agents. `agents` maps their names, or patterns of
    names, to the names of their policies. If they have different ones, each method needs `agent`.
    """

    _file, _number = b"", 0  # the bytes of its file, and its place among the policies there

    def __init__(self, path: Path, seed: int | None = None) -> None:
        self.path = path
        self.run: Path | None = None
        self.results: dict[str, Any] = {}
        self._random = np.random.default_rng(seed)
        manifest, tensors, self._file = read(path)
        with checking(path):
            is_critic = "critic_of" in manifest
            if manifest["network"]["kind"] != "custom" and not is_critic:
                self._describe(manifest)
                self._open(manifest, tensors)
                self._others = [
                    self._sibling(number, *other)
                    for number, other in enumerate(others(manifest, tensors), 1)
                ]
                self._roster, self._critics = Roster(manifest), CriticFile(path)
                self.agents = dict(self._roster.agents)
                return
        if is_critic:
            raise ValueError(
                f"{path} holds a critic, which cannot act; load the policy's file beside it"
            )
        raise ValueError(
            f"{path} holds a custom network, such as a Gorgonia graph; only a Go program can "
            "open it, by passing its constructor to agent.LoadWith"
        )

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, best: bool = False, seed: int | None = None
    ) -> Policy:
        """Read a policy file, or the last or `best` policy of a run. This runs no code from it.

        `seed` fixes the actions drawn with deterministic=False.
        """
        path = Path(path).expanduser().absolute()
        if not path.is_dir():
            if best and path.exists():
                raise ValueError(f"best=True picks from a run folder, but {path} is a file")
            return cls(path, seed)
        file = path / ("best.safetensors" if best else "policy.safetensors")
        if best and not file.exists():
            raise FileNotFoundError(f"there is no {file}: a run has one after its first evaluation")
        policy = cls(file, seed)
        policy.run = path
        return policy

    @property
    def names(self) -> dict[str, list[str]]:
        """For a policy from a table: the labels of each Discrete, and the columns of each vector.

        Its keys are "action", and "observation" or the keys of a Dict.
        """
        parts = [*self._spaces.observation.named(""), *self._spaces.action.named("action")]
        return {key: part.leaves[0].names for key, part in parts if part.leaves[0].names}

    @property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of its run's metrics.csv, less empty cells. pandas.DataFrame takes them."""
        if self.run is None:
            raise ValueError(f"{self.path} has no metrics; load its run folder instead")
        from .._track import read_metrics

        return [{"step": step, **row} for step, row in read_metrics(self.run / "metrics.csv")]

    def export_onnx(
        self,
        path: str | os.PathLike[str],
        *,
        probabilities: bool = False,
        values: bool = False,
        agent: str | None = None,
        max_entities: int | None = None,
    ) -> Path:
        """Write an ONNX model, with those outputs too if asked. This needs the command.

        `max_entities` gives each set of entities that many slots, in place of those in training.
        """
        options = {"probabilities": probabilities, "values": values, "max-entities": max_entities}
        return self._export("onnx", path, agent, options)

    def export_c(
        self,
        path: str | os.PathLike[str],
        *,
        prefix: str | None = None,
        probabilities: bool = False,
        values: bool = False,
        agent: str | None = None,
        max_entities: int | None = None,
    ) -> Path:
        """Write a C header, whose names begin with `prefix` or else with the file's name.

        The other arguments are those of `export_onnx`. This needs the command.
        """
        options = {"probabilities": probabilities, "values": values, "max-entities": max_entities}
        return self._export("c", path, agent, options | {"prefix": prefix})

    def _export(
        self, kind: str, path: str | os.PathLike[str], agent: str | None, options: dict[str, Any]
    ) -> Path:
        from .._binary import find_binary
        from .._worker.protocol import BridgeError

        path = Path(path).expanduser().absolute()
        self._of(agent)
        options = options | {kind: path, "agent": agent}
        flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
        with tempfile.TemporaryDirectory() as folder:
            # Its own file may since have been replaced, as a resumed run does.
            (copy := Path(folder) / self.path.name).write_bytes(self._file)
            done = subprocess.run([find_binary(), "export", copy, *flags], capture_output=True)
        if done.returncode != 0:
            message = done.stderr.decode(errors="replace").removeprefix("gymbridge: ").strip()
            raise BridgeError("setup" if done.returncode == 2 else "stopped", message)
        return path

    def _describe(self, manifest: dict[str, Any]) -> None:
        env, memory = manifest["env"], manifest.get("memory")
        self.algo: str = manifest["algo"]
        self.env_id: str = env["id"]
        self.env_args: dict[str, Any] = typed(env.get("args") or {})
        self.atari: dict[str, Any] | None = env.get("atari")
        if not isinstance(self.atari, dict | None):
            raise ValueError("its Atari recipe is not a set of named settings")
        self.wrappers: list[dict[str, Any]] = typed(env.get("wrappers") or [])
        self.frame_stack: int = env.get("frame_stack", 0)
        self.frame_padding: list[float] | None = env.get("frame_padding")
        self.critic_only: list[str] = manifest.get("critic_only") or []
        self.recurrent: str | None = memory["cell"] if memory else None
        self._mask, self._mask_source = manifest["mask"], env.get("mask_source")

    def _open(self, manifest: dict[str, Any], tensors: Tensors) -> None:
        self._source, self._spaces = (manifest, tensors), Spaces(manifest)
        limited = manifest["network"]["kind"] == "graph"
        with np.errstate(all="ignore"):  # what is not finite is refused by name
            if "graph" not in manifest:
                manifest, tensors = convert(manifest, tensors)
            self._graph = open_graph(manifest, tensors, self._spaces, limited)
        self._resizer = Resizer(self._spaces, self._graph, tensors)
        self._go = GoNetwork.if_faster(
            self._file, self._number, manifest["network"], self._spaces, self._graph
        )

    def _sibling(self, number: int, manifest: dict[str, Any], tensors: Tensors) -> Policy:
        """Open another of the game's policies, which shares this one's random stream."""
        sibling = object.__new__(Policy)
        sibling._random, sibling._file, sibling._number = self._random, self._file, number
        sibling._describe(manifest)
        sibling._open(manifest, tensors)
        return sibling

    def _of(self, agent: str | None) -> Policy:
        number = self._roster.find(agent)
        return self._others[number - 1] if number else self

    def __getstate__(self) -> dict[str, Any]:
        # Closures and processes do not pickle.
        return vars(self) | {"_graph": None, "_resizer": None, "_go": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(*self._source)

    def __repr__(self) -> str:
        return f"<gymbridge.Policy: {self.algo} on {self.env_id}, from {self.path}>"

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
        *,
        agent: str | None = None,
    ) -> tuple[Any, Any]:
        """Return (action, state) for one observation or a batch, as Stable-Baselines3 does.

        The action is the best one unless `deterministic` is false. `action_masks` tells, for each
        observation, which discrete actions are allowed. A policy that trained with masks needs it.

        With memory it works as sb3-contrib's RecurrentPPO does: pass the `state` that the last
        call returned, or None at first, and set `episode_start` for each env whose episode begins.
        Without, `state` comes back as it is. In a game, keep a state for each `agent`.
        """
        own, output = self._of(agent), "action" if deterministic else "sample"
        results, batched = own._run(output, observation, action_masks, state, episode_start)
        if parts := len(own._spaces.state_parts):
            rows = results[-1].swapaxes(0, 1)
            state = tuple(part.copy() for part in np.split(rows, parts, axis=2))
        return own._spaces.action.assemble(iter(results), batched), state

    def probabilities(
        self,
        observation: Any,
        action_masks: Any = None,
        *,
        state: Any = None,
        episode_start: Any = None,
        agent: str | None = None,
    ) -> Array:
        """Return the chance of each choice of a discrete action, laid out as a mask is.

        The arguments are those that `predict` gets for this step.
        """
        own = self._of(agent)
        if "values" in own._graph.outputs:
            raise ValueError(
                f"a {self.algo} policy has no probabilities: it takes the action of the highest "
                "value; ask for its values"
            )
        if "probabilities" not in own._graph.outputs:
            raise ValueError(
                f"this {self.algo} policy has no probabilities, since its actions are continuous; "
                "sample them by predict(deterministic=False)"
            )
        results, batched = own._run(
            "probabilities", observation, action_masks, state, episode_start
        )
        return results[0][:, 0] if batched else results[0][0, 0]

    def values(self, observation: Any, *, agent: str | None = None) -> Array:
        """Return the discounted return that it expects of each action, in the env's own units."""
        own = self._of(agent)
        if "values" not in own._graph.outputs:
            raise ValueError(
                f"a {self.algo} policy has no values, since its file holds only the actor; "
                "those of dqn and c51 have them"
            )
        results, batched = own._run("values", observation)
        return results[0][:, 0] if batched else results[0][0, 0]

    def value(
        self,
        observation: Any,
        action_masks: Any = None,
        *,
        agent: str | None = None,
        step: Any = None,
        episode: bool = False,
    ) -> Any:
        """Return the discounted return that the critic expects, in the env's own reward units.

        This is a float for one observation, and an array for a batch. The observation includes any
        `critic_only` keys; with central_value, it is a pair: the agent's own, and the game's state.
        An off-policy learner gives `q` at the best action that `action_masks` allows.

        `episode` says that the batch is one episode from its start, which a critic with memory
        needs. `step` counts the episode's steps before each observation; an error asks for it if
        the run needs it.
        """
        critic, inputs = self._critic(agent), [observation]
        if critic.takes_action:
            inputs.append(self.predict(observation, action_masks=action_masks, agent=agent)[0])
        return critic.read(inputs, step, episode)

    def q(
        self, observation: Any, action: Any, *, agent: str | None = None, step: Any = None
    ) -> Any:
        """Return the `value` of taking an action, as the env takes it, and then the policy's."""
        critic = self._critic(agent)
        if not critic.takes_action:
            raise ValueError(f"{self.algo} learns the values of states, and no Q; ask for value")
        return critic.read([observation, action], step, False)

    def _critic(self, agent: str | None) -> Critic:
        return self._critics.open(self._roster.find(agent), self._file, *self._of(agent)._source)

    def _run(
        self,
        output: str,
        observation: Any,
        masks: Any = None,
        state: Any = None,
        starts: Any = None,
    ) -> tuple[Sequence[Array], bool]:
        """Check a call's arguments. Return the graph's results, and whether they are a batch."""
        with np.errstate(all="ignore"):  # what is not finite is refused by name
            spaces, graph = self._resizer.fit(observation, masks)
            leaves, batched = spaces.read_observation(observation)
            rows = len(leaves[0])
            state = spaces.read_state(state, starts, rows) if self.recurrent else None
            masks = None if output == "values" else self._allowed(spaces, observation, masks, rows)
            feed = Feed(leaves, state, masks, self._random)
            if self._go and graph is self._graph and output in ("action", "sample"):
                return self._go.run(graph, output, feed), batched
            return graph.run(output, feed), batched

    def _allowed(self, spaces: Spaces, observation: Any, masks: Any, rows: int) -> Array | None:
        if self._mask == "ignored":
            return None
        if masks is not None:
            return spaces.read_masks(masks, rows, "action_masks")
        if self._mask_source == "observation":
            frames = rows, max(self.frame_stack, 1), spaces.choices
            masks = np.reshape(observation["action_mask"], frames)[:, -1]
            return spaces.read_masks(masks, rows, "the observation's action_mask")
        if self._mask == "used":
            raise ValueError(
                "this policy was trained with action masks, and has not learned to avoid forbidden "
                "actions; pass action_masks, with all True to allow every action"
            )
        return None
