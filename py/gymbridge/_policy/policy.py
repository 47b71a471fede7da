"""A policy that Go trained, acting in NumPy."""

from __future__ import annotations

import csv
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .._worker.arguments import typed
from .actions import Actions
from .features import encode, normalize, parse
from .file import Array, Tensors, damaged, read
from .memory import Memory
from .network import Network

_LOG_STD_RANGE = -20, 2
_MALFORMED = ValueError, IndexError, TypeError, AttributeError, OverflowError, RecursionError


class Policy:
    """A trained policy, from `Policy.load` or `gymbridge.train`.

    `algo`, `env_id` and `env_args` say what it was trained with. It expects observations that
    have been through `wrappers` and then a stack of `frame_stack`, if that is not 0; `atari` holds
    the settings of `make_atari` for an Atari game. `path` is its file. `run` is its run folder, if
    it came from one, and `results` is what `train` measured.

    `recurrent` is "lstm" or "gru" if it has memory, and else None. `critic_only` lists the keys of
    the observation that it does not read. A pickled policy does not need its file.
    """

    def __init__(self, path: Path, seed: int | None = None) -> None:
        self.path = path
        self.run: Path | None = None
        self.results: dict[str, Any] = {}
        self._random = np.random.default_rng(seed)
        manifest, tensors, self._file = read(path)
        try:
            if manifest["network"]["kind"] != "custom":
                self._adopt(manifest, tensors)
                return
        except KeyError as error:
            raise damaged(path, f"{error} is missing or unknown") from None
        except _MALFORMED as error:
            raise damaged(path, error) from None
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
    def metrics(self) -> list[dict[str, float]]:
        """The rows of its run's metrics.csv, less empty cells. pandas.DataFrame takes them."""
        if self.run is None:
            raise ValueError(f"{self.path} has no metrics; load its run folder instead")
        with (self.run / "metrics.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if None not in row.values()]  # not torn
        return [
            {
                name: int(cell) if name == "step" else float(cell)
                for name, cell in row.items()
                if cell
            }
            for row in rows
        ]

    def export_onnx(
        self, path: str | os.PathLike[str], *, probabilities: bool = False, values: bool = False
    ) -> Path:
        """Write an ONNX model, with those outputs too if asked. This needs the command."""
        from .._binary import find_binary
        from .._worker.protocol import BridgeError

        path = Path(path).expanduser().absolute()
        flags = [f"--onnx={path}", f"--probabilities={probabilities}", f"--values={values}"]
        with tempfile.TemporaryDirectory() as folder:
            # Its own file may since have been replaced, as a resumed run does.
            (copy := Path(folder) / self.path.name).write_bytes(self._file)
            done = subprocess.run([find_binary(), "export", copy, *flags], capture_output=True)
        if done.returncode != 0:
            message = done.stderr.decode(errors="replace").removeprefix("gymbridge: ").strip()
            raise BridgeError("setup" if done.returncode == 2 else "stopped", message)
        return path

    def _adopt(self, manifest: dict[str, Any], tensors: Tensors) -> None:
        env, network = manifest["env"], manifest["network"]
        self.algo: str = manifest["algo"]
        self.env_id: str = env["id"]
        self.env_args: dict[str, Any] = typed(env.get("args") or {})
        self.atari: dict[str, Any] | None = env.get("atari")
        if not isinstance(self.atari, dict | None):
            raise ValueError("its Atari recipe is not a set of named settings")
        self._observation = parse(env["observation"], "observation")
        self.wrappers: list[dict[str, Any]] = typed(env.get("wrappers") or [])
        self.frame_stack: int = env.get("frame_stack", 0)
        self.frame_padding: list[float] | None = env.get("frame_padding")
        self._action = Actions(env["action"], float(manifest.get("action_limit") or 0))
        self._mask_in_observation = env.get("mask_source") == "observation"
        self._reward_unit = float(manifest.get("reward_unit") or 1)
        self._value_offset = float(manifest.get("value_offset") or 0)
        self._head, self._support = manifest["head"], manifest.get("support")
        self._ignores_masks = manifest["mask"] == "ignored"
        self._needs_masks = manifest["mask"] == "used"
        self.critic_only: list[str] = manifest.get("critic_only") or []
        memory = manifest.get("memory")
        self.recurrent: str | None = memory["cell"] if memory else None
        self._memory = Memory(memory) if memory else None
        state, widths = self._memory.size if self._memory else 0, network["widths"]
        ends = self._observation.width + state, self._outputs() + state
        if len(widths) < 2 or (widths[0], widths[-1]) != ends:
            raise ValueError("its network does not suit its spaces")
        self._network = Network(network, tensors)
        names = ["obs_mean", "obs_scale"] if manifest["normalize"] else []
        if names and manifest.get("robust"):
            names += ["obs_zoom_center", "obs_zoom_scale"]
        self._normalizer = [tensors.take(name, self._observation.width) for name in names]
        if self._head in ("gaussian", "mixed"):
            self._log_std = tensors.take("log_std", self._action.numbers)

    def _outputs(self) -> int:
        """Return how many outputs the head needs."""
        logits, numbers = self._action.logits, self._action.numbers
        if not logits:
            return (
                numbers
                * {"gaussian": 1, "deterministic": 1, "normal": 2, "squashed": 2}[self._head]
            )
        if numbers:
            return {"mixed": logits + numbers}[self._head]
        if self._head == "atoms" and self._action.kind == "Discrete":
            grid: Any = self._support
            self._returns = float(grid["min"]), float(grid["max"]), int(grid["atoms"])
            return logits * self._returns[2]
        return {"categorical": logits, "q": logits}[self._head]

    def __repr__(self) -> str:
        return f"<gymbridge.Policy: {self.algo} on {self.env_id}, from {self.path}>"

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Return (action, state) for one observation or a batch, as Stable-Baselines3 does.

        The action is the best one unless `deterministic` is false. `action_masks` tells, for each
        observation, which discrete actions are allowed. A policy that trained with masks needs it.

        With memory it works as sb3-contrib's RecurrentPPO does: pass the `state` that the last
        call returned, or None at first, and set `episode_start` for each env whose episode begins.
        Without, `state` comes back as it is.
        """
        outputs, state, batched = self._forward(observation, state, episode_start)
        scores = self._scores(outputs)
        if self._head in ("categorical", "mixed") and not deterministic:
            scores = scores + self._random.gumbel(size=scores.shape)  # the largest is a draw
        scores = self._masked(scores, observation, action_masks)
        numbers = self._numbers(outputs[:, self._action.logits :], deterministic)
        return self._action.decode(scores, numbers, batched), state

    def probabilities(
        self,
        observation: Any,
        action_masks: Any = None,
        *,
        state: Any = None,
        episode_start: Any = None,
    ) -> Array:
        """Return the chance of each choice of a discrete action, laid out as a mask is.

        The arguments are those that `predict` gets for this step.
        """
        if self._head in ("q", "atoms"):
            raise ValueError(
                f"a {self.algo} policy has no probabilities: it takes the action of the highest "
                "value; ask for its values"
            )
        if not self._action.logits:
            raise ValueError(
                f"this {self.algo} policy has no probabilities, since its actions are continuous; "
                "sample them by predict(deterministic=False)"
            )
        outputs, _, batched = self._forward(observation, state, episode_start)
        logits = self._masked(self._scores(outputs), observation, action_masks)
        chances = np.concatenate([_softmax(group) for group in self._action.groups(logits)], axis=1)
        return chances if batched else chances[0]

    def values(self, observation: Any) -> Array:
        """Return the discounted return that it expects of each action, in the env's own units."""
        if self._head not in ("q", "atoms"):
            raise ValueError(
                f"a {self.algo} policy has no values, since its file holds only the actor; "
                "those of dqn and c51 have them"
            )
        outputs, _, batched = self._forward(observation, None, None)
        values = (self._scores(outputs) * self._reward_unit + self._value_offset).astype(np.float32)
        return values if batched else values[0]

    def _forward(self, observation: Any, state: Any, episode_start: Any) -> tuple[Array, Any, bool]:
        """Return the head's outputs, the next state, and whether the observation was a batch."""
        with np.errstate(all="ignore"):  # what is not finite is refused by name
            x, batched = encode(self._observation, observation)
            if self._normalizer:
                x = normalize(x, *self._normalizer)
            if self._memory:
                x = np.concatenate([x, self._memory.read(state, episode_start, len(x))], axis=1)
            x = self._network(x)
        if not np.isfinite(x).all():
            raise ValueError(
                "the network's output is not finite; "
                "the observation is far outside what it was trained on"
            )
        if self._memory:
            x, state = x[:, : -self._memory.size], self._memory.split(x[:, -self._memory.size :])
        return x, state, batched

    def _scores(self, outputs: Array) -> Array:
        """Return the logit or the value of each choice."""
        if self._head != "atoms":
            return outputs[:, : self._action.logits]
        support = np.linspace(*self._returns)
        return _softmax(outputs.reshape(len(outputs), self._action.logits, len(support))) @ support

    def _masked(self, scores: Array, observation: Any, masks: Any) -> Array:
        name = "action_masks"
        if self._ignores_masks:
            return scores
        if masks is None and self._mask_in_observation:
            frames = len(scores), max(self.frame_stack, 1), self._action.logits
            masks = np.reshape(observation["action_mask"], frames)[:, -1]
            name = "the observation's action_mask"
        if masks is None and self._needs_masks:
            raise ValueError(
                "this policy was trained with action masks, and has not learned to avoid forbidden "
                "actions; pass action_masks, with all True to allow every action"
            )
        if masks is None:
            return scores
        return np.where(self._action.allowed(masks, len(scores), name), scores, -np.inf)

    def _numbers(self, outputs: Array, deterministic: bool) -> Array:
        size = self._action.numbers
        x = outputs[:, :size]
        if size and not deterministic and self._head != "deterministic":
            log_std = outputs[:, size:] if self._head in ("normal", "squashed") else self._log_std
            if self._head == "squashed":
                log_std = np.clip(log_std, *_LOG_STD_RANGE)
            x = x + np.exp(log_std) * self._random.standard_normal(x.shape)
        return np.tanh(x) if self._head in ("squashed", "deterministic") else x


def _softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
