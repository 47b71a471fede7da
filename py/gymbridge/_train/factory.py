"""Makes an env or a wrapper that only this interpreter knows into one that workers can import."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from .. import _redact
from .._worker.protocol import BridgeError
from . import pickling, registry
from .literals import Objects

Factory = Callable[..., Any]

_CALL = "\n\n_define("  # a file is template.py, and this call with its data
_UNNAMED = "Env"
_FILE = re.compile(r"(.*env_[0-9a-f]{12}\.py):[^:]*")


class Files:
    """The files env_….py of one call. Each holds a factory, and objects among its arguments.

    A file is named after what it holds, so it never replaces what another run needs.
    """

    def __init__(self, folder: str | os.PathLike[str], shared: bool = False) -> None:
        self._folder, self._shared = Path(folder).expanduser().absolute(), shared
        self._sources: dict[Path, bytes] = {}
        # A sweep or a study of an earlier release; internal/store/sweep.go has the Go side.
        is_sweep = os.path.exists(self._folder / ".presets.yaml")
        self.untyped = is_sweep and not os.path.exists(self._folder / ".typed_args")

    def env(self, env: str | Factory, objects: Objects, remote: bool, stored: str = "") -> str:
        """Return the name under which the command finds an env, which may replace `stored`."""
        if not isinstance(env, str) and not callable(env):
            raise TypeError(
                f"env is a {type(env).__name__}, but training makes copies of its own: give an id, "
                "the env's class, or a function such as `lambda: MyEnv(size=3)`"
            )
        if callable(env):
            keeps_name = self.untyped or stored.endswith(f":{_UNNAMED}")
            made = None if keeps_name else registry.class_made_by(env)
            known = registry.made_by(env) or registry.game_made_by(env)
            return self._add(env, known or _name(env, made or _UNNAMED), objects)
        if not remote and (game := registry.own_game(env)):
            return self._add(game, env, objects)
        if not remote and registry.workers_lack(env):
            gymnasium = sys.modules["gymnasium"]
            return self._add(functools.partial(gymnasium.make, gymnasium.spec(env)), env, objects)
        return self._named(env, objects)

    def wrapper(self, wrapper: str | Factory, objects: Objects) -> str:
        """Return the name under which the command finds a wrapper."""
        if isinstance(wrapper, str):
            if objects.entries and ":" not in wrapper:  # module.Name
                wrapper = ":".join(wrapper.rsplit(".", 1))
            return self._named(wrapper, objects)
        name = _name(wrapper, "Wrapper")
        stock = sys.modules.get("gymnasium.wrappers")
        if stock and vars(stock).get(name) is wrapper:
            return self._named(f"gymnasium.wrappers:{name}", objects)
        return self._add(wrapper, name, objects, with_ids=False)

    def module(self, factory: str | Factory | None, setting: str) -> str:
        """Return the name under which the command finds what makes a PyTorch module."""
        if factory is None or isinstance(factory, str):
            return factory or ""
        is_module = isinstance(factory, getattr(sys.modules.get("torch.nn"), "Module", ()))
        if is_module or not callable(factory):
            raise TypeError(
                f"{setting} is a {type(factory).__name__}, but each network needs a module of its "
                "own: give the module's class, or a function that makes one"
            )
        name = _name(getattr(factory, "func", factory), setting)
        return self._add(factory, name, Objects(), with_ids=False)

    def _named(self, name: str, objects: Objects) -> str:
        if not objects.entries:
            return name
        where, _, what = name.rpartition(":")
        if where.lower().endswith(".py"):
            name = f"{Path(where).expanduser().absolute()}:{what}"
        return self._add(name, what, objects)

    def _add(
        self, target: str | Factory, name: str, objects: Objects, with_ids: bool = True
    ) -> str:
        name = name.replace(":", "_").lstrip("_")
        specs = _picklable_specs(target) if with_ids else {}
        search = list(dict.fromkeys(os.path.abspath(entry) for entry in [*sys.path, ""]))
        stored = {"name": name, "python": "{}.{}.".format(*sys.version_info), "path": search}
        parts = [repr(stored), *objects.fingerprints, pickling.fingerprint(target)]
        parts += map(pickling.fingerprint, specs.values())
        data = {
            **stored,
            "target": target if isinstance(target, str) else pickling.dumps(target),
            "specs": {id: pickling.dumps(spec) for id, spec in specs.items()},
            "objects": objects.entries,
            "source": _source_file(target),
        }
        template = resources.files(__package__).joinpath("template.py").read_text("utf-8")
        source = f"{template}{_CALL}{data!a})\n"
        path = self._folder / f"env_{pickling.fingerprint(' '.join(parts))}.py"
        self._sources[path] = source.encode()
        return f"{path}:{name}"

    @contextlib.contextmanager
    def written(self) -> Iterator[None]:
        """Write the files. They stay for the run, unless the command refuses to begin one."""
        new = [path for path in self._sources if not path.exists()]
        for path, source in self._sources.items():
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f".{uuid.uuid4().hex}.partial"
            partial.write_bytes(source)
            partial.replace(path)
        try:
            yield
        except BridgeError as error:
            if error.kind == "setup" and not self._shared:
                for path in new:
                    path.unlink()
            raise


def env_of_run(run: str, env_id: str) -> str:
    """Return a policy's `env_id` with the folder of its file, if the policy's run is in `run`."""
    try:
        config = Path(run, "config.yaml").read_text("utf-8-sig")
    except (OSError, ValueError):
        return env_id
    found = re.search(r"^env: *(.*?)\s*$", config, re.MULTILINE)
    env = found[1] if found else ""
    if env.startswith("'"):
        env = env[1:-1].replace("''", "'")
    elif env.startswith('"'):
        env = ast.literal_eval(env)
    if _redact.name(env) != _redact.name(env_id):
        return env_id
    file, _, name = env.rpartition(":")
    if file.lower().endswith(".py") and not os.path.exists(file):  # the folder has moved
        for place in (".", "..", "../envs", "../..", "../../.."):
            moved = Path(run, place, re.split(r"[/\\]", file)[-1]).resolve()
            if moved.is_file() and (place == "." or _FILE.fullmatch(env)):
                return f"{moved}:{name}"
    return env


def objects_of(env: str) -> Objects:
    """Return the objects that an env's file holds, if it is such a file. This runs no code."""
    found, objects = _FILE.fullmatch(env), Objects()
    source = Path(found[1]).read_text("utf-8") if found and os.path.isfile(found[1]) else ""
    if _CALL in source:
        objects.entries = ast.literal_eval("(" + source.partition(_CALL)[2])["objects"]
        objects.fingerprints = [env] if objects.entries else []
    return objects


def _name(factory: Factory, otherwise: str) -> str:
    name = getattr(factory, "__name__", "<unnamed>")
    return otherwise if name.startswith("<") else name


def _source_file(target: str | Factory) -> str | None:
    """Return the file of a factory that is pickled by name, so that a sweep notices an edit."""
    module = getattr(getattr(target, "func", target), "__module__", "__main__")
    return None if module == "__main__" else getattr(sys.modules.get(module), "__file__", None)


def _picklable_specs(target: str | Factory) -> dict[str, Any]:
    """Return the specs registered here. One that cannot be sent is an error only if it is used."""
    specs = registry.specs()
    for id, spec in list(specs.items()):
        try:
            pickling.dumps(spec)
        except TypeError:
            if pickling.mentions(target, id):
                raise
            del specs[id]
    return specs
