"""Makes an env that only this interpreter knows into one that workers can import."""

from __future__ import annotations

import base64
import functools
import hashlib
import os
import subprocess
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

Factory = Callable[..., Any]

# Each env gets its own copy of whatever the factory closes over.
_MODULE = '''"""An env that was given to gymbridge.train. Its runs need this file to open it."""

import base64 as _base64
import functools as _functools
import pickle as _pickle
import sys as _sys

_sys.path[:0] = {path!r}
_DATA = _base64.b64decode({data!r})


@_functools.wraps(_pickle.loads(_DATA), updated=())
def _make(*args, **kwargs):
    return _pickle.loads(_DATA)(*args, **kwargs)


globals()[{name!r}] = _make
'''


def registered_here(id: str) -> Factory | None:
    """Return a factory for an id that this program registered, and a new process would lack."""
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None or id not in gymnasium.registry:
        return None
    spec = gymnasium.registry[id]
    ask = "import gymnasium, sys; print(ascii(gymnasium.registry.get(sys.argv[1])))"
    fresh = subprocess.run([sys.executable, "-c", ask, id], capture_output=True)
    if ascii(spec).encode() in fresh.stdout:
        return None
    factory = functools.partial(gymnasium.make, spec)
    vars(factory)["__name__"] = id
    return factory


def save(factory: Factory, folder: Path) -> tuple[Path, str]:
    """Write a module that holds `factory`, and return it and the factory's name in it.

    The file is named after its content, so it never replaces what another run needs.
    """
    import cloudpickle

    name = getattr(factory, "__name__", "<unnamed>")
    name = "Env" if name.startswith("<") else name.replace(":", "_").lstrip("_")
    try:
        data = base64.b64encode(cloudpickle.dumps(factory))
    except Exception as error:
        raise TypeError(
            f"{factory!r} cannot be sent to the workers ({error}); open files, locks and "
            "connections inside the env, not in variables that it refers to"
        ) from error
    search = list(dict.fromkeys(os.path.abspath(entry) for entry in sys.path))
    source = _MODULE.format(path=search, data=data, name=name).encode(errors="backslashreplace")
    path = folder.absolute() / f"env_{hashlib.sha256(source).hexdigest()[:12]}.py"
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    partial.write_bytes(source)
    partial.replace(path)
    return path, name
