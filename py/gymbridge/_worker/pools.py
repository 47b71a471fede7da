"""Deals with the vector envs that are written in C++: EnvPool's and ale-py's."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from . import atari, seeding


def is_envpool(env: Any) -> bool:
    return any(kind.__module__.startswith("envpool.") for kind in type(env).__mro__)


def ale_class(env: Any) -> type[Any] | None:
    """Return ale-py's vector env class, if `env` is of it."""
    return next((k for k in type(env).__mro__ if k.__module__ == "ale_py.vector_env"), None)


def _recipe(settings: Mapping[str, Any], skip: str, clip: str) -> atari.Recipe:
    """Return what the learner must do in place of an emulator with these settings."""
    return atari.Recipe(
        int(settings["noop_max"]),
        int(settings[skip]),
        min(int(settings["img_height"]), 160),
        int(settings["stack_num"]),
        bool(settings.get("use_fire_reset", True)),
        bool(settings[clip]),
        bool(settings["episodic_life"] or settings.get("life_loss_info")),
    )


@contextlib.contextmanager
def true_scores(kind: type[Any]) -> Iterator[list[atari.Recipe]]:
    """Have ale-py's vector envs give raw rewards and whole games. Yield what each was asked for."""
    original, recipes = kind.__init__, []

    def construct(*args: Any, **kwargs: Any) -> None:
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        recipes.append(_recipe(call.arguments, "frameskip", "reward_clipping"))
        call.arguments.update(reward_clipping=False, episodic_life=False, life_loss_info=False)
        original(*call.args, **call.kwargs)

    with seeding.patched(kind, "__init__", construct):
        yield recipes


class Pool:
    """An EnvPool. It takes seeds only when it is made, so each seeded reset makes another."""

    def __init__(self, pool: Any) -> None:
        self._config, self.recipe = pool.spec.config, None
        if pool.config.get("reward_clip") or pool.config.get("episodic_life"):
            self.recipe = _recipe(pool.config, "frame_skip", "reward_clip")
            self._config = self._config._replace(reward_clip=False, episodic_life=False)

    def remake(self, old: Any, seed: int, limit: int) -> Any:
        """Return a pool like `old`, whose first seed is below `limit`. The others follow it."""
        own = self._config.seed, getattr(self._config, "env_seed", None)
        config = self._config._replace(seed=seeding.derive(seed, own) % limit)
        if own[1]:
            config = config._replace(env_seed=[])
        pool = type(old)(type(old.spec)(config))
        vars(pool).update({k: v for k, v in vars(old).items() if k.startswith("_render")})
        if hasattr(old, "close"):
            old.close()
        return pool
