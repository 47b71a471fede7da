"""Turns the keywords of a call into the command's arguments, and the files that they name."""

from __future__ import annotations

import datetime
import numbers
import os
import sys
from collections.abc import Mapping
from typing import Any

from .._policy import Policy
from .factory import Factory, Files, env_of_run, objects_of
from .literals import Objects, exact, has_placeholder, literal

PathLike = str | os.PathLike[str]

_ENV_ARGS = "env_args", "eval_env_args"
# How the key of one entry of such a map begins.
_ENTRY_PREFIXES = "env_args.", "eval_env_args.", "reset_options.", "network_args."
_EVAL_SETTINGS = (
    *_ENV_ARGS,
    "reset_options",
    "wrappers",
    "frame_stack",
    "eval_max_steps",
    "eval_training_step",
    "max_entities",
    "backend",
    "python",
    "remote",
    "step_timeout",
)
# Keywords of Stable-Baselines3's evaluate_policy.
_EVAL_HINTS = {
    "deterministic": "use stochastic, which is its opposite",
    "n_eval_episodes": "use episodes",
}
# Its keywords that hold objects. None is a setting, and the command's refusal names ours.
_SB3_OBJECTS = (
    *("policy", "policy_kwargs", "action_noise", "replay_buffer_class", "replay_buffer_kwargs"),
    *("optimizer_class", "features_extractor_class", "env_kwargs", "wrapper_class", "vec_env_cls"),
)


def check_eval_keys(settings: Mapping[str, Any]) -> None:
    """Refuse what `flags` would drop, or would turn into a flag that is not a setting."""
    for key, value in settings.items():
        if key not in _EVAL_SETTINGS:
            hint = _EVAL_HINTS.get(key, f"its settings are {', '.join(_EVAL_SETTINGS)}")
            raise TypeError(f"evaluate has no keyword {key!r}; {hint}")
        if isinstance(value, bool):
            raise TypeError(f"{key} cannot be {value}; give it a value, or leave it out")


def whole(value: Any, key: str) -> int | None:
    """Return a number such as 3.0 or NumPy's 3 as an int."""
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value % 1 != 0:
        raise TypeError(f"{key} is {value!r}; give a whole number")
    return int(value)


def flags(**values: Any) -> list[str]:
    """Return a flag for each value that is given, and for each item of a list."""
    args = []
    for key, value in values.items():
        flag = f"--{key.replace('_', '-')}"
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None and item is not False:
                args.append(flag if item is True else f"{flag}={text(item, key)}")
    return args


def text(value: Any, key: str) -> str:
    """Write a value. Text goes as if it were typed."""
    return os.fspath(value) if isinstance(value, str | os.PathLike) else literal(value, key)


def written(value: Any, key: str) -> str:
    """Write the value of a setting. Unquoted, the text "3" would reach an env as a number."""
    return literal(value, key) if key.startswith(_ENTRY_PREFIXES) else text(value, key)


def path(given: PathLike | None) -> str | None:
    return None if given is None else os.path.expanduser(given)


def several(value: Any) -> list[Any]:
    """Return the items of an argument that may also be one thing, or None."""
    if value is None:
        return []
    is_one = isinstance(value, str | Mapping) or not hasattr(value, "__iter__") or callable(value)
    return [value] if is_one else list(value)


class Settings:
    """The settings of a call. Prepare all its values before its envs, whose files hold objects."""

    def __init__(self, files: Files, given: Mapping[str, Any], **optional: Any) -> None:
        self.files = files
        self._objects = Objects(files.untyped)
        self._remote = bool(given.get("remote"))
        self._in_workers = not self._remote and given.get("backend") != "native"
        values = {"python": sys.executable, **{k: v for k, v in optional.items() if v is not None}}
        self.values = {key: self.prepare(key, value) for key, value in {**values, **given}.items()}

    def prepare(self, key: str, value: Any) -> Any:
        """Return a setting's value with names and stand-ins for all that is Python's alone."""
        setting, _, name = key.partition(".")
        if key == "wrappers" and not isinstance(value, str | None):
            return [self._wrapper(item) for item in several(value)]
        if key == "time" and isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if key == "eval_opponent":
            return self.opponent(value)
        if key in ("network", "aux_loss"):
            return self.files.module(value, key)
        if setting in _ENV_ARGS and self._in_workers:
            if name:
                return self._objects.take({name: value})[name]
            if isinstance(value, Mapping):
                return self._objects.take(value)
        if setting in ("reset_options", "network_args") and not self.files.untyped:
            if name:
                return exact(value, key)
            if isinstance(value, Mapping):
                if not all(isinstance(option, str) for option in value):
                    raise TypeError(f"the keys of {setting} must be text")
                return {option: exact(item, key) for option, item in value.items()}
        return value

    def opponent(self, opponent: Any) -> str:
        """Return the name of a Policy, a path or a function that plays against a policy."""
        if isinstance(opponent, Policy):
            return str(opponent.path)
        if callable(opponent):
            return self.files.wrapper(opponent, Objects())  # which is pickled the same way
        return path(opponent) or ""

    def _wrapper(self, item: Any) -> Any:
        wrapper, kwargs = item, None
        if isinstance(item, Mapping) and len(item) == 1:
            ((wrapper, kwargs),) = item.items()
        is_wrapper = isinstance(wrapper, str) or callable(wrapper)
        if not is_wrapper or not isinstance(kwargs, Mapping | None):
            raise TypeError(
                f'wrappers holds {item!r}; give "module:Name", a class or a function, '
                "or a dict from one of those to its keyword arguments"
            )
        objects = Objects(self.files.untyped)
        kwargs = objects.take(kwargs or {})
        name = self.files.wrapper(wrapper, objects)
        return {name: kwargs} if kwargs else name

    def env(self, env: str | Factory | None, stored: str = "") -> str | None:
        """Return the env's name for the command. None leaves it to a config."""
        if env is not None:
            return self.files.env(env, self._objects, self._remote, stored)
        if self._objects.entries:
            raise TypeError("env_args holds objects that travel with the env, so name the env too")
        return None

    def env_of(self, stored: str, env: str | Factory | None) -> str | None:
        """Like `env`, for a run or a policy file. None leaves it the env that it has."""
        is_run = os.path.isdir(stored)
        if env is None and not self._objects.entries:
            return None
        try:
            policy = Policy.load(stored)
        except (OSError, ValueError):  # the command says what is wrong, if anything is
            return self.env(env) if env is not None else None
        own = env_of_run(stored if is_run else os.path.dirname(stored), policy.env_id)
        if env is None and not is_run and ":" in own:
            return None  # opening a policy runs no code, so the command asks for the env
        if env is None or env in (own, policy.env_id):
            return self.env(own)

        # The command keeps the env arguments for an env of the same name.
        name = Files("").env(env, Objects(), self._remote, own)
        if name.rpartition(":")[2] == own.rpartition(":")[2]:
            kept = objects_of(own) if is_run else Objects()
            given = self.values.get("env_args") or {}
            unknown = [
                k for k, v in policy.env_args.items() if k not in given and has_placeholder(v)
            ]
            if unknown and not kept.entries:
                raise ValueError(f"the env argument {unknown[0]!r} was an object; give it again")
            self._objects.entries += kept.entries
            self._objects.fingerprints += kept.fingerprints
        return self.env(env, own)

    def set_flags(self) -> list[str]:
        return set_flags(self.values)

    def eval_flags(self) -> list[str]:
        """Return the settings as eval takes them: it has a flag for each, and no --set."""
        values, args = dict(self.values), []
        for key in (*_ENV_ARGS, "reset_options"):
            pairs = (values.pop(key, None) or {}).items()
            args += flags(**{key[:-1]: [f"{name}={literal(v, key)}" for name, v in pairs]})
        wrappers = values.pop("wrappers", None)
        return args + flags(wrapper="[]" if wrappers == [] else wrappers, **values)


def set_flags(values: Mapping[str, Any]) -> list[str]:
    return [f"--set={key}={_setting(value, key)}" for key, value in values.items()]


def _setting(value: Any, key: str) -> str:
    if key == "init_from" and isinstance(value, Policy):
        is_last = value.run is not None and value.path.name == "policy.safetensors"
        return str(value.run if is_last else value.path)  # a run has its critics too
    if key in ("init_from", "demos", "spaces") and isinstance(value, str | os.PathLike):
        return os.path.expanduser(value)
    try:
        return written(value, key)
    except TypeError:
        if key in _SB3_OBJECTS:
            return "..."
        raise
