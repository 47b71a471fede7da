"""Envs that do what real ones do. The Go and the Python tests both open them."""

from __future__ import annotations

import ctypes
import dataclasses
import fractions
import os
import signal
import subprocess
import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics


class Walk(gymnasium.Env):
    """A seeded random walk. It notes its life in the file `log`."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, log=None, length=5):
        self.log, self.length = log, length
        self.note("open")

    def note(self, event, pid=None):
        if self.log:
            with open(self.log, "a") as file:
                file.write(f"{event} {pid or os.getpid()}\n")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.at = 0, self.np_random.normal(size=2).astype(np.float32)
        return self.at.copy(), {}

    def step(self, action):
        self.t += 1
        self.at = self.at + action
        return self.at.copy(), float(self.at[0]), self.t == self.length, False, {"t": self.t}

    def close(self):
        print("closing")
        self.note("close")


class Reusing(Walk):
    """Walk, but with one array for all it hands over, and scribbling on what it is handed."""

    def __init__(self):
        super().__init__()
        self.out, self.info, self.kept = np.zeros(2, np.float32), {}, []

    def reset(self, *, seed=None, options=None):
        self.out[:], _ = super().reset(seed=seed)
        self.info.clear()
        return self.out, self.info

    def step(self, action):
        self.out[:], *rest, info = super().step(action)
        self.info.update(info)
        assert all((old == 99).all() for old in self.kept), "an old action was overwritten"
        action[:] = 99
        self.kept.append(action)
        return self.out, *rest, self.info


class Faulty(Walk):
    """Runs the statement `do` in the method `during`: in step, only for seed 2 on its third."""

    def __init__(self, do="", during="step", log=None):
        super().__init__(log)
        self.do, self.during = do, during
        self.fault("open")

    def fault(self, during, **values):
        if during == self.during:
            self.note("fault")
            exec(self.do, {**globals(), "self": self}, values)
        return values

    def reset(self, *, seed=None, options=None):
        obs, info = super().reset(seed=seed)
        if seed is not None:
            self.chosen = seed == 2
        if not self.chosen:
            return obs, info
        made = self.fault("autoreset" if seed is None else "reset", obs=obs, info=info)
        return made.get("result", (made["obs"], made["info"]))

    def step(self, action):
        names = "obs", "reward", "terminated", "truncated", "info"
        made = dict(zip(names, super().step(action), strict=True))
        if self.chosen and self.t == 3:
            made = self.fault("step", **made)
        return made.get("result", tuple(made[name] for name in names))

    def close(self):
        super().close()
        self.fault("close")

    def spin_in_c(self):
        """Block for good while holding the interpreter's lock, deaf to SIGTERM."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.note("stuck")
        ctypes.PyDLL(None).sleep(1000)

    def sleep_with_child(self):
        self.note("child", subprocess.Popen(["sleep", "1000"]).pid)
        self.note("stuck")
        time.sleep(1000)

    def fork_child(self):
        if (pid := os.fork()) == 0:
            time.sleep(1000)
        self.note("child", pid)


class Cheap(Walk):
    """Takes next to no time, yet makes new objects in each step."""

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.t += 1
        return action, self.t / 2, self.t == 100, False, {"t": self.t / 3}


class Scripted(gymnasium.Env):
    """Has the spaces that two expressions give, and returns the expressions of `steps` in turn."""

    def __init__(self, observation="Discrete(3)", action="Discrete(3)", steps=(), first="0, {}"):
        self.names = {name: getattr(spaces, name) for name in spaces.__all__}
        self.names.update(np=np, Fraction=fractions.Fraction)
        self.observation_space = eval(observation, self.names)
        self.action_space = eval(action, self.names)
        self.steps, self.first = iter(steps), first

    def reset(self, *, seed=None, options=None):
        return eval(self.first, self.names)

    def step(self, action):
        return eval(next(self.steps), {**self.names, "action": action})


class Echo(gymnasium.Env):
    """Observes its action, which must be exactly of its space's form."""

    def __init__(self):
        numeric = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
        self.observation_space = self.action_space = spaces.Dict(
            [
                ("scalar", spaces.Box(-1, 1, ())),
                ("dtypes", spaces.Tuple(spaces.Box(0, 100, (2,), d) for d in numeric.split())),
                ("flags", spaces.Box(0, 1, (2, 2), np.bool_)),
                ("camera", spaces.Box(0, 255, (2, 3, 3), np.uint8)),
                ("grid", spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[-1, 0], [5, -9]])),
                ("é", spaces.Tuple([spaces.Dict({7: spaces.Discrete(3, start=-1)})])),
                ("bits", spaces.MultiBinary([2, 3])),
                ("long", spaces.Box(-1, 1, (1,), np.longdouble)),
                ("nothing", spaces.Tuple([])),
            ]
        )

    def reset(self, *, seed=None, options=None):
        # Gymnasium cannot sample long doubles.
        parts = self.observation_space.items()
        return {key: [0] if key == "long" else part.sample() for key, part in parts}, {}

    def step(self, action):
        self.check(self.action_space, action)
        assert action in self.action_space
        return dict(reversed(action.items())), 0, False, False, {}

    def check(self, space, value):
        if isinstance(space, spaces.Dict | spaces.Tuple):
            assert type(value) is (dict if isinstance(space, spaces.Dict) else tuple)
            for key in space if isinstance(space, spaces.Dict) else range(len(space)):
                self.check(space[key], value[key])
        else:
            assert (value.dtype, value.shape) == (space.dtype, space.shape), space
            assert isinstance(value, np.ndarray) != isinstance(space, spaces.Discrete)


@dataclasses.dataclass
class Typed(Walk):
    """Prints its arguments."""

    count: int = 0
    rate: float = 0.0
    flag: bool = True
    name: str | None = None
    shape: tuple[int, ...] | None = None
    walls: list[tuple[int, int]] | None = None
    goal: object = (0, 0)
    plain: object = None

    def __post_init__(self):
        print(dataclasses.astuple(self))
        super().__init__()


class Painter(Walk):
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.arange(18, dtype=np.uint8).reshape(2, 3, 3)[::-1]


def needs(size):
    return Walk(length=size)


def wrapped():
    return RecordEpisodeStatistics(gymnasium.make("Pendulum-v1", max_episode_steps=4))


def settings():
    names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GYMBRIDGE_TOKEN"
    print([os.environ.get(name) for name in names], sys.argv[1:])
    return Walk()
