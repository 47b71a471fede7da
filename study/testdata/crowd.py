"""An env that lingers long enough for other runs to join it, if they are let in."""

import time

import gymnasium


class Crowd(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, log):
        self.log = log

    def note(self, sign):
        with open(self.log, "a") as file:
            file.write(sign)

    def reset(self, *, seed=None, options=None):
        self.note("+")
        time.sleep(8)
        self.note("-")
        return [0] * 4, {}

    def step(self, action):
        return [0] * 4, 0, False, False, {}
