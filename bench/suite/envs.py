"""Registers the tasks that change another package's env."""

from typing import Any

import gymnasium


def heavy(**kwargs: Any) -> Any:
    """A MuJoCo env in which every body is 30% heavier."""
    import mujoco

    env: Any = gymnasium.make(**kwargs).unwrapped
    env.model.body_mass[:] *= 1.3
    env.model.body_inertia[:] *= 1.3
    mujoco.mj_setConst(env.model, env.data)
    return env


def image(**kwargs: Any) -> Any:
    """A MiniGrid env that shows only its image."""
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make(**kwargs))


gymnasium.register("HeavyHopper-v0", heavy, max_episode_steps=1000, kwargs={"id": "Hopper-v5"})
gymnasium.register("HeavyAnt-v0", heavy, max_episode_steps=1000, kwargs={"id": "Ant-v5"})
gymnasium.register("DoorKeyImage-v0", image, kwargs={"id": "MiniGrid-DoorKey-6x6-v0"})
gymnasium.register("LavaGapImage-v0", image, kwargs={"id": "MiniGrid-LavaGapS7-v0"})
gymnasium.register(
    "WindyLander-v0",
    "gymnasium.envs.box2d:LunarLander",
    max_episode_steps=1000,
    kwargs={"enable_wind": True},
)
