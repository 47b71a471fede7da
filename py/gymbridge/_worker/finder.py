"""Finds what a name stands for: a module, a file, or an id that some package registers."""

from __future__ import annotations

import contextlib
import difflib
import functools
import importlib
import importlib.machinery
import importlib.util
import itertools
import os
import re
import sys
from pathlib import Path
from types import ModuleType

import gymnasium
from gymnasium.envs.registration import EnvSpec

from .protocol import BridgeError, refuse

# How the ids of well-known packages begin, the module that registers them, and what to install.
_PACKAGES = (
    (r"ALE/|.*NoFrameskip", "ale_py", "ale-py"),
    (r"MiniGrid-|BabyAI-", "minigrid", "minigrid"),
    (
        r"(highway|merge|roundabout|parking|intersection|racetrack|two-way|u-turn|exit)\b",
        "highway_env",
        "highway-env",
    ),
    (r"popgym-", "popgym", "popgym"),
    (
        r"Fetch[A-Z]|Hand(Reach|Manipulate)|(Point|Ant)Maze_|AdroitHand|FrankaKitchen",
        "gymnasium_robotics",
        "gymnasium-robotics",
    ),
    (r"Panda[A-Z]", "panda_gym", "panda-gym"),
    (r"dm_control/", "shimmy", "shimmy[dm-control]"),
)
# Modules that are programs, which a guess must not run.
_NOT_LIBRARY = re.compile(r"__main__|setup|conftest|(test|example|script|demo|train)(s|_.*)?")
_VERSION = re.compile(r"-v\d+$")


def install(package: str) -> str:
    """Return the advice to install a package for this interpreter."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f'run: {python} -m pip install "{package}"'


def nearest(name: str, known: list[str]) -> str:
    """Return the end of a message that suggests a known name, if one is close."""
    by_lower = {item.lower(): item for item in known}
    close = difflib.get_close_matches(name.lower(), by_lower, 1)
    return f"; did you mean {by_lower[close[0]]}?" if close else ""


def lookup(name: str) -> EnvSpec | None:
    """Return the spec of a registered id; without a version, that of its latest."""
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    versions = [s for s in gymnasium.registry.values() if f"{name}-v{s.version}" == s.id]
    return max(versions, key=lambda spec: spec.version or 0, default=None)


def find_spec(name: str) -> EnvSpec:
    """Return the spec of an id, importing the installed package that registers it."""
    if spec := lookup(name):
        return spec
    lacking = None
    for start, module, package in _PACKAGES:
        if re.match(start, name):
            lacking = _import_package(name, module, package)
    broken = _search_installed(name)
    if spec := lookup(name):
        return spec
    latest = lookup(_VERSION.sub("", name))
    if (failure := lacking or broken) and not latest:
        raise failure
    hint = nearest(name, [latest.id] if latest else list(gymnasium.registry))
    hint = hint or "; name an env of your own as module:Id or file.py:Class"
    raise refuse(f"Gymnasium {gymnasium.__version__} has no env {name!r}{hint}")


def _import_package(name: str, module: str, package: str) -> BridgeError | None:
    """Import a well-known package, or return why its ids are still missing."""
    before = len(gymnasium.registry)
    try:
        importlib.import_module(module)
        if module == "shimmy":  # it passes over a dm_control that cannot be imported
            importlib.import_module("dm_control.suite")
    except ModuleNotFoundError:
        needed = "the Atari games" if module == "ale_py" else f"the package {package}"
        return refuse(f"{name} needs {needed}; {install(package)}")
    if module == "ale_py" and len(gymnasium.registry) == before:
        fix = f"{install('gymnasium')} --upgrade"
        return refuse(f"ale-py has no games under Gymnasium {gymnasium.__version__}; {fix}")
    return None


def search_package(package: str, name: str) -> EnvSpec | None:
    """Import the modules of a package that seem to register an id, until one has."""
    stem, failure = _VERSION.sub("", name), None
    for module in _registering_modules(package, stem):
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:  # it was only a guess
            problem = f"{module} seems to register {name}, but cannot be imported: {error!r}"
            failure = failure or refuse(problem)
        if lookup(stem):
            return lookup(name)
    if failure:
        raise failure
    return None


def _search_installed(name: str) -> BridgeError | None:
    """Import whichever package registers an id. Return why a likely one could not be."""
    stem, failure = _VERSION.sub("", name), None
    if not lookup(name):
        with contextlib.suppress(Exception):
            importlib.import_module("ale_py")  # ids such as Pong-v4 have no mark
    if lookup(stem):
        return None
    from importlib import metadata  # slow to import

    namespace = name.rpartition("/")[0].replace("-", "_")  # which is often the package's name
    packages = [namespace]
    for module, distributions in sorted(metadata.packages_distributions().items()):
        needs = (need for d in distributions for need in metadata.requires(d) or ())
        if any(re.match(r"gymnasium\b(?!.*extra *==)", need.lower()) for need in needs):
            packages.append(module)
    for package in filter(str.isidentifier, dict.fromkeys(packages)):
        try:
            search_package(package, name)
        except BridgeError as error:
            failure = failure or error
        if lookup(stem):
            return None
    return failure


def _registering_modules(package: str, stem: str) -> list[str]:
    """Return, without running them, the modules to import for an id: the outermost first."""
    found = importlib.util.find_spec(package)
    if not found:
        return []
    files = {package: Path(found.origin)} if found.origin else {}
    for folder in found.submodule_search_locations or ():
        for file in Path(folder).rglob("*.py"):
            parts = file.relative_to(folder).with_suffix("").parts
            if not any(map(_NOT_LIBRARY.fullmatch, parts)):
                files[".".join([package, *parts]).removesuffix(".__init__")] = file
    first_word = re.split(r"[-/_]", stem)[0]  # the rest is often put together by code
    quoted = re.compile(rb"[\"']" + re.escape(first_word.encode()) + rb"[-/_\"']")
    modules: dict[str, None] = {}
    for module in sorted(files, key=lambda module: (module.count("."), module)):
        with contextlib.suppress(OSError):
            if b"register(" in (text := files[module].read_bytes()) and quoted.search(text):
                # Importing a parent is often enough, and then nothing else need run.
                parents = itertools.accumulate(module.split("."), "{}.{}".format)
                modules |= dict.fromkeys(parents)
    return list(modules)


def import_source(where: str) -> tuple[ModuleType, str]:
    """Import a module or a .py file. Return it, and its name from any folder."""
    if where.lower().endswith(".py"):
        path = Path(os.path.abspath(os.path.expanduser(where)))
        return _import_migrating(path), str(path)
    if not all(part.isidentifier() for part in where.split(".")):
        raise refuse(f"{where!r} is neither a module nor a .py file")
    sys.path.insert(0, os.getcwd())
    return importlib.import_module(where), where


def _import_migrating(path: Path) -> ModuleType:
    """Import a file. The env_….py of a stored run may hold pickles of names that have moved."""
    try:
        return _import_file(path)
    except (ModuleNotFoundError, AttributeError) as error:
        if not re.search(r"'gymbridge\._(protocol|atari)'", str(error)):
            raise
    sys.modules["gymbridge._protocol"] = importlib.import_module("gymbridge._worker.protocol")
    recipe = importlib.import_module("gymbridge._worker.atari").Recipe
    vars(importlib.import_module("gymbridge._atari"))["Recipe"] = recipe
    return _import_file(path)


@functools.cache
def _import_file(path: Path) -> ModuleType:
    """Import a file so that it finds its siblings, and they and pickle find it."""
    if not path.is_file():
        raise refuse(f"there is no file {path}")
    root, names = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    sys.path[:0] = [str(root), str(path.parent), os.getcwd()]
    if getattr(known := sys.modules.get(".".join(names)), "__file__", None) == str(path) and known:
        return known
    if all(name.isidentifier() for name in names) and names[0] not in sys.modules:
        found = importlib.util.find_spec(names[0])
        if found and found.origin and Path(found.origin).is_relative_to(root):
            return importlib.import_module(".".join(names))
    # Its own name is taken, or is no identifier.
    name = "_gymbridge_env"
    while name in sys.modules:
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    importlib.machinery.SourceFileLoader(name, str(path)).exec_module(module)
    return module
