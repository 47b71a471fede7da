"""Reads the policy file of docs/formats.md."""

from __future__ import annotations

import contextlib
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Array = NDArray[Any]

_FORMAT, VERSION = "gymbridge policy", 3
_MAX_HEADER = 100_000_000  # the limit of the safetensors format
_MALFORMED = ValueError, IndexError, TypeError, AttributeError, OverflowError, RecursionError


class Tensors(dict[str, Array]):
    """The tensors of a file, by name."""

    def take(self, name: str, *shape: int) -> Array:
        """Return a tensor, which must be finite and of that shape."""
        tensor = self[name]
        fits = tensor.dtype == np.float32 and tensor.shape == shape and tensor.size > 0
        if not fits or not np.isfinite(tensor).all():
            raise ValueError(f"{name} is not a finite array of shape {shape}")
        return tensor


def every(flags: Array | np.bool_) -> bool:
    """Return flags.all(), which is slow for the small arrays of one observation."""
    return 0 not in flags.tobytes()


def damaged(path: Path, cause: object) -> ValueError:
    """Return the error for a file that is not as it was written."""
    return ValueError(f"{path} is damaged ({cause}); copy it again from its source")


@contextlib.contextmanager
def checking(path: Path) -> Iterator[None]:
    """Turn what goes wrong while a manifest is taken apart into the error of a damaged file."""
    try:
        yield
    except KeyError as error:
        raise damaged(path, f"{error} is missing or unknown") from None
    except _MALFORMED as error:
        raise damaged(path, error) from None


def fingerprint(file: bytes) -> str:
    """Return what a critic's file calls the policy's file that it belongs to."""
    return f"{zlib.crc32(file[8 + int.from_bytes(file[:8], 'little') :]):08x}"


def read(path: Path, content: bytes | None = None) -> tuple[Any, Tensors, bytes]:
    """Return the manifest, the tensors and the bytes of a file that passes its checksum."""
    foreign = ValueError(f"{path} is not a {_FORMAT} file, or is damaged")
    truncated = ValueError(f"{path} is truncated; copy it again from its source")
    with path.open("rb") if content is None else io.BytesIO(content) as file:
        prefix = file.read(8)
        length = int.from_bytes(prefix, "little")
        if length > _MAX_HEADER:
            raise foreign
        header = file.read(length)
        if len(prefix) + len(header) < 8 + length:
            raise truncated
        try:
            entries = json.loads(header)
            meta = entries.pop("__metadata__")
            version = int(meta["format_version"]) if meta["format"] == _FORMAT else 0
            if version <= VERSION:
                manifest, crc = meta["manifest"].encode(), int(meta["crc32"])
                size = max(int(entry["data_offsets"][1]) for entry in entries.values())
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise foreign from None
        if version < 1:
            raise foreign
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, but this gymbridge reads up to {VERSION}; "
                "upgrade gymbridge"
            )
        data = file.read()
    if len(data) < size:
        raise truncated
    if zlib.crc32(data, zlib.crc32(manifest)) != crc:
        raise damaged(path, "its checksum does not match")
    try:
        whole = prefix + header + data
        return json.loads(manifest), Tensors(safetensors.numpy.load(whole)), whole
    except (safetensors.SafetensorError, ValueError, LookupError, RecursionError) as error:
        raise damaged(path, error) from None
