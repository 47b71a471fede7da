"""Writes a Minari dataset as the .npz of docs/demos.md. The gymbridge command runs this."""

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
    for episode in minari.MinariDataset(folder).iterate_episodes():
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
    np.savez(out, **arrays)


def main() -> None:
    """Convert the dataset that the last but one argument names to the file that the last does."""
    try:
        _convert(*sys.argv[-2:])
    except ImportError as error:
        sys.exit(f"{error}; run: {sys.executable} -m pip install 'minari[hdf5,arrow]' pillow")
    except Exception as error:
        sys.exit(f"Minari cannot read it ({type(error).__name__}: {error})")
