"""Writes a Minari dataset as the .npz of docs/offline.md. The gymbridge command runs this."""

from __future__ import annotations

import collections
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping | tuple):
        yield name, value
        return
    for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _leaves(f"{name}/{key}", part)


def _describe(space: Any) -> dict[str, Any]:
    """Return a Gymnasium space as a file of spaces has it."""
    kind = type(space).__name__
    if kind == "Dict":
        return {"kind": kind, "spaces": {key: _describe(part) for key, part in space.items()}}
    if kind == "Tuple":
        return {"kind": kind, "spaces": [_describe(part) for part in space]}
    low = high = None
    if kind == "Box":
        low, high = space.low, space.high
    elif kind in ("Discrete", "MultiDiscrete"):
        low, high = space.start, space.start + (space.n if kind == "Discrete" else space.nvec) - 1
    described = {"kind": kind, "dtype": str(space.dtype), "shape": space.shape}
    if low is not None and high is not None:
        described |= {"low": _bounds(low), "high": _bounds(high)}
    return described


def _bounds(values: Any) -> list[str]:
    texts = [str(float(x)) for x in values.flat]
    return texts[:1] if len(set(texts)) == 1 else texts


def _convert(name: str, out: str) -> None:
    import minari
    import numpy as np

    # load_dataset would replace a damaged dataset by a download.
    folder = Path(name) if Path(name).is_dir() else Path(minari.storage.get_dataset_path(name))
    if (folder / "data").is_dir():
        folder /= "data"
    if not (folder / "metadata.json").is_file():
        sys.exit(f"{folder} holds no Minari dataset; fetch a public one with: minari download ID")
    parts: dict[str, list[Any]] = collections.defaultdict(list)
    dataset = minari.MinariDataset(folder)
    spaces: dict[str, Any] = {
        "observation": _describe(dataset.observation_space),
        "action": _describe(dataset.action_space),
    }
    for episode in dataset.iterate_episodes():
        for key, value in _leaves("observations", episode.observations):
            parts[key].append(value[:-1])
            parts[f"final_{key}"].append(value[-1:])
        for key, value in _leaves("actions", episode.actions):
            parts[key].append(value)
        last = np.arange(len(episode)) == len(episode) - 1
        parts["rewards"].append(episode.rewards)
        parts["terminations"].append(last & episode.terminations)
        parts["truncations"].append(last & ~np.asarray(episode.terminations, bool))
    arrays: dict[str, Any] = {key: np.concatenate(values) for key, values in parts.items()}
    if spec := json.loads((folder / "metadata.json").read_text(encoding="utf-8")).get("env_spec"):
        arrays["env_id"] = json.loads(spec)["id"]
        spaces["max_steps"] = json.loads(spec).get("max_episode_steps") or 0
    arrays["spaces"] = json.dumps(spaces)
    np.savez(out, **arrays)


def main() -> None:
    """Convert the dataset that the last but one argument names to the file that the last does."""
    try:
        _convert(*sys.argv[-2:])
    except ImportError as error:
        sys.exit(f"{error}; run: {sys.executable} -m pip install 'minari[hdf5,arrow]' pillow")
    except Exception as error:
        sys.exit(f"Minari cannot read it ({type(error).__name__}: {error})")
