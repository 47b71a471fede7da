"""An env or a wrapper that was given to gymbridge in Python. Its runs need this file to open it."""

import base64 as _base64
import functools as _functools
import importlib as _importlib
import importlib.util as _util
import os as _os
import pickle as _pickle
import sys as _sys
import typing as _typing
import warnings as _warnings

import gymnasium as _gymnasium


def _load(data: bytes) -> _typing.Any:
    return _pickle.loads(_base64.b64decode(data))


def _import_file(path: str) -> _typing.Any:
    root, names = _os.path.dirname(path), [_os.path.basename(path)[: -len(".py")]]
    while _os.path.isfile(_os.path.join(root, "__init__.py")):
        root, package = _os.path.split(root)
        names.insert(0, package)
    _sys.path[:0] = [root, _os.path.dirname(path)]
    spec: _typing.Any = _util.spec_from_file_location(".".join(names), path)
    if getattr(_sys.modules.get(spec.name), "__file__", None) == path:
        return _sys.modules[spec.name]
    module = _util.module_from_spec(spec)
    _sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def _find(name: str) -> _typing.Any:
    """Return the factory of an id, of module:Name or of file.py:Name."""
    where, _, what = name.rpartition(":")
    before, module = set(_gymnasium.registry), None
    if where:
        is_file = where.lower().endswith(".py")
        module = _import_file(where) if is_file else _importlib.import_module(where)
    found = getattr(module, what, None)
    if callable(found) and (what in before or what not in _gymnasium.registry):
        return found
    return _functools.partial(_gymnasium.make, what)


def _is(value: _typing.Any, shown: _typing.Any) -> bool:
    """Report whether an argument is as the config has it, but for lists that became tuples."""
    if isinstance(shown, list):
        same_length = type(value) in (list, tuple) and len(value) == len(shown)
        return same_length and all(map(_is, value, shown))
    if isinstance(shown, dict):
        same_keys = type(value) is dict and value.keys() == shown.keys()
        return same_keys and all(_is(value[key], shown[key]) for key in shown)
    return type(value) is type(shown) and bool(value == shown)


def _restore(value: _typing.Any, path: _typing.Any, objects: _typing.Any) -> _typing.Any:
    """Put each pickled object in the place of what stands in for it."""
    objects = [entry for entry in objects if entry[0][: len(path)] == path]
    for where, shown, data in objects:
        if where == path and _is(value, _load(shown)):
            return _load(data)
    if objects and type(value) is dict:
        return {key: _restore(item, (*path, key), objects) for key, item in value.items()}
    if objects and type(value) in (list, tuple):
        return type(value)(_restore(item, (*path, i), objects) for i, item in enumerate(value))
    return value


def _register(specs: _typing.Any) -> _typing.Any:
    """Register the caller's ids, and return their specs."""
    # Their packages register them again when they are imported.
    _warnings.filterwarnings("ignore", ".*Overriding environment")
    loaded = {}
    for id, data in specs.items():
        try:
            loaded[id] = _load(data)
        except Exception as error:  # the env may well not need it
            print(f"warning: {id} cannot be registered in the workers: {error}", file=_sys.stderr)
    _gymnasium.registry.update(loaded)
    return loaded


def _define(stored: _typing.Any) -> None:
    name, version, target = stored["name"], stored["python"], stored["target"]
    if not _sys.version.startswith(version):
        raise ImportError(f"it was pickled by Python {version}x; choose that with --python")
    _sys.path[:0] = stored["path"]
    specs = _register(stored["specs"])
    factory = _find(target) if isinstance(target, str) else _load(target)
    # The worker would open an id of this name itself, without the factory and the objects.
    if name in _gymnasium.registry:
        specs[name] = _gymnasium.registry.pop(name)

    @_functools.wraps(factory, updated=())
    def make(*args: _typing.Any, **kwargs: _typing.Any) -> _typing.Any:
        _gymnasium.registry.update(specs)
        # Each env gets its own copy of whatever the factory closes over.
        own = factory if isinstance(target, str) else _load(target)
        return own(*args, **_restore(kwargs, (), stored["objects"]))

    globals()[name] = make
