"""Turns a fresh interpreter into the tracer, from sources that are text.

As with the worker, it does not matter what `gymbridge` is installed. This file must parse on old
Pythons, to tell their users what is wrong.
"""

import os
import sys

TYPE_CHECKING = False  # Nothing that a user's file could shadow is imported before `main` runs.
if TYPE_CHECKING:
    from typing import Any

PACKAGE = "_gymbridge"


class Importer:
    """Imports the private package from a map of paths, such as "_torch/__init__", to sources."""

    def __init__(self, sources: "dict[str, str]") -> None:
        from importlib.machinery import ModuleSpec

        self._sources = sources
        self._spec: Any = ModuleSpec

    def find_spec(self, name: str, *_: object) -> "Any":
        package, *parts = name.split(".")
        path = "/".join(parts)
        is_package = not parts or f"{path}/__init__" in self._sources
        if package != PACKAGE or not (is_package or path in self._sources):
            return None
        origin = f"{path}/__init__" if is_package else path
        return self._spec(name, self, origin=origin, is_package=is_package)

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        path = module.__spec__.origin
        exec(compile(self._sources.get(path, ""), f"<gymbridge>/{path}.py", "exec"), vars(module))


def what_is_missing() -> str:
    """Say why this interpreter cannot trace modules, or return the empty string."""
    python = sys.executable
    if sys.hexversion < 0x030A0000:
        return f"{python} is Python {sys.version.split()[0]}; gymbridge needs 3.10 or newer"
    for package in ("torch", "gymnasium"):
        try:
            __import__(package)
        except (ImportError, OSError) as error:
            quoted = f'"{python}"' if " " in python else python
            fix = f"run: {quoted} -m pip install {package}, or name another Python with --python"
            return f"{python} cannot trace a PyTorch module ({error}); {fix}"
    return ""


def main(sources: "dict[str, str]") -> None:
    """Answer requests on standard input and output."""
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # a user's random.py must not stand in for the real one
    del sys.argv[1:]
    sys.meta_path.insert(0, Importer(sources))

    import gc
    import json
    import signal
    from importlib import import_module

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The command says that it was interrupted.
    requests, replies = import_module(f"{PACKAGE}._worker.boot").take_channel()
    os.write(replies, b"gymbridge: ready\n")
    gc.disable()  # Importing PyTorch makes many objects, and this process is short-lived.
    missing = what_is_missing()
    if missing:
        os.write(replies, json.dumps({"error": missing}).encode() + b"\n")
        return
    serve = import_module(f"{PACKAGE}._network.serve").serve
    gc.freeze()
    gc.enable()
    serve(requests, replies)
    os._exit(0)  # Unloading PyTorch would take a second.
