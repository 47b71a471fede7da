"""The tasks, and their split into a tuning half and a reported half.

Each kind gives one task to each half. If gymbridge had been trained on one of the two before the
suite was fixed, at any size, that one is for tuning. Otherwise the name that sorts first is.
Do not change the list: a task that is replaced after its returns are known biases the table.
"""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Task:
    name: str
    env: str
    """An id that both gymbridge and gymnasium.make accept."""
    discrete: bool
    episodes: int = 30
    sampled: bool = False
    """The peer samples its actions when it is scored, as the RL Zoo does on MiniGrid."""


OWN = "bench.suite.envs:"

KINDS = {
    "locomotion": (
        Task("heavy-hopper", OWN + "HeavyHopper-v0", False),
        Task("heavy-ant", OWN + "HeavyAnt-v0", False),
    ),
    "Box2D": (
        Task("bipedal-walker", "BipedalWalker-v3", False),
        Task("windy-lander", OWN + "WindyLander-v0", True),
    ),
    "dm_control": (
        Task("cheetah-run", "shimmy:dm_control/cheetah-run-v0", False),
        Task("finger-spin", "shimmy:dm_control/finger-spin-v0", False),
    ),
    "MiniGrid": (
        Task("door-key", OWN + "DoorKeyImage-v0", True, sampled=True),
        Task("lava-gap", OWN + "LavaGapImage-v0", True, sampled=True),
    ),
    "driving": (
        Task("highway", "highway_env:highway-fast-v0", True),
        Task("roundabout", "highway_env:roundabout-v1", True),
    ),
    # Every episode replays the same prices, so these score the fit to a history, not a forecast.
    "trading": (
        Task("forex", "gym_anytrading:forex-v0", True, episodes=1),
        Task("stocks", "gym_anytrading:stocks-v0", True, episodes=1),
    ),
    "operations": (
        Task("bin-packing", "or_gymnasium:BinPacking-v0", True),
        Task("inventory", "gym_invmgmt:GymInvMgmt/MultiEchelon-v0", False),
    ),
}
HALVES = {
    "tuning": [tuning for tuning, _ in KINDS.values()],
    "reported": [reported for _, reported in KINDS.values()],
}
TASKS = {task.name: task for half in HALVES.values() for task in half}
