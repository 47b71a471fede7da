"""Writes the policy file of docs/formats.md."""

from __future__ import annotations

import json
import os
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from .._policy import Policy
from .._policy.file import VERSION, Array, read


def refuse_to_replace(path: Path) -> None:
    """Keep whatever is at `path` unless it is a policy: it may be the model's own file."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file, such as policy.safetensors")
    try:
        if path.exists() and path.stat().st_size:
            read(path)
    except ValueError:
        raise FileExistsError(f"{path} exists and is no policy; name another file") from None


def write(path: Path, manifest: dict[str, Any], tensors: dict[str, Array]) -> None:
    """Replace the file in one step, once the reader has accepted the new one."""
    content = _encode(manifest, tensors)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        with (draft := Path(folder) / path.name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            Policy(draft)
        except ValueError as error:
            cause = str(error).partition("is damaged (")[2].rpartition(")")[0]
            raise ValueError(f"the model does not fit a policy file: {cause or error}") from None
        draft.replace(path)


def _encode(manifest: dict[str, Any], tensors: dict[str, Array]) -> bytes:
    """The safetensors package takes no checksum of its data, and orders its metadata by chance."""
    header: dict[str, Any] = {}
    data = bytearray()
    for name, tensor in tensors.items():
        if not np.all(np.abs(tensor) <= np.finfo(np.float32).max):
            raise ValueError(f"the model has diverged: its policy's {name} would not be finite")
        start = len(data)
        data += tensor.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, len(data)]}
    text = json.dumps({"version": VERSION} | manifest, separators=(",", ":"), allow_nan=False)
    header["__metadata__"] = {
        "format": "gymbridge policy",
        "format_version": str(VERSION),
        "manifest": text,
        "crc32": str(zlib.crc32(data, zlib.crc32(text.encode()))),
    }
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)
    return len(encoded).to_bytes(8, "little") + encoded + data
