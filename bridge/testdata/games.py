"""Tiny PettingZoo envs with known values."""

import os
import time

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import conversions, wrappers


class Relay(ParallelEnv):
    """Each agent sees the step, and earns its action. The runner is terminated on step 2, the
    anchor joins on step 1 with other spaces, and step 3 truncates all."""

    metadata = {"render_fps": 5}  # noqa: RUF012
    possible_agents = ("coach", "runner", "anchor")

    def __init__(self, fault="", render_mode=None):
        self.fault, self.render_mode = fault, render_mode

    def observation_space(self, agent):
        return spaces.Box(0, 9, (2 if agent == "anchor" else 1,))

    def action_space(self, agent):
        return spaces.Box(0, 9, ()) if agent == "anchor" else spaces.Discrete(3)

    def observe(self, agents):
        return {a: np.full(self.observation_space(a).shape, self.t) for a in agents}

    def reset(self, seed=None, options=None):
        self.agents, self.t = ["coach", "runner"], 0
        return self.observe(self.agents), {"coach": {"action_mask": [0, 1, 1]}, "runner": {}}

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        listed = self.agents + ["anchor"] * (self.t == 1)
        terminations = {a: a == "runner" and self.t == 2 for a in listed}
        truncations = dict.fromkeys(listed, self.t == 3)
        self.agents = [a for a in listed if not terminations[a] and not truncations[a]]
        observations, rewards = self.observe(listed), {a: actions.get(a, 7) for a in listed}
        if self.t == 2 and self.fault:
            self.fail(observations, rewards, terminations)
        infos = {a: {"t": self.t} if a == "coach" else {} for a in listed}
        return observations, rewards, terminations, truncations, infos

    def fail(self, observations, rewards, terminations):
        match self.fault:
            case "shape":
                observations["anchor"] = [1, 2, 3]
            case "nan":
                rewards["coach"] = np.nan
            case "vanish":
                terminations["runner"] = False
            case "stranger":
                self.agents.append("fan")
            case "hang":
                time.sleep(60)
            case "die":
                os._exit(3)

    def state(self):
        if self.fault == "stateless":
            raise NotImplementedError
        assert self.fault != "hang" or self.t == 0, "the state was to be omitted"
        return np.array([10.0 * self.t])

    def render(self):
        return np.full((2, 3, 3), self.t, np.uint8)


def relay_in_turns():
    return wrappers.AssertOutOfBoundsWrapper(conversions.parallel_to_aec(Relay()))


class Doubled(wrappers.BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, {a: 2 * r for a, r in rewards.items()}, *rest


class Nim(AECEnv):
    """The players take 1 or 2 of four stones, and whoever takes the last wins. Each move also
    pays the other player 0.25."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("left", "right")

    def __init__(self, fault=""):
        self.fault, self.state = fault, "a board, and no method"

    def observation_space(self, agent):
        return spaces.Discrete(5)

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def observe(self, agent):
        return self.stones

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "left"
        self.stones = (options or {}).get("stones", 4)
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {a: {} for a in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            if self.fault != "linger":
                self._was_dead_step(action)
            return
        self.agent_selection = other = "right" if mover == "left" else "left"
        self.stones -= action
        self._cumulative_rewards[mover] = 0
        self.rewards = {mover: 0, other: 0.25}
        self.infos = {mover: {}, other: {"action_mask": [self.stones > 0, self.stones > 1]}}
        if self.stones <= 0:
            self.rewards, self.terminations = {mover: 1, other: -1}, {mover: True, other: True}
            if self.fault == "vanish":
                self.agents = []
        self._accumulate_rewards()


class Shop(ParallelEnv):
    """It has no possible_agents. A customer comes on each step and stays for two, and each
    sees a random number. With `shared`, all copies in a process use one generator."""

    metadata = {}  # noqa: RUF012

    def __init__(self, shared=False):
        self.holder = Shop if shared else self

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1 if agent == "clerk" else 2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agents):
        return {a: self.holder.rng.random(self.observation_space(a).shape) for a in agents}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.holder.rng = np.random.default_rng(seed)
        self.agents, self.t = ["clerk"], 0
        return self.observe(self.agents), {}

    def step(self, actions):
        self.t += 1
        listed = [*self.agents, f"customer_{self.t}"]
        terminations = {a: a == f"customer_{self.t - 2}" or self.t == 9 for a in listed}
        self.agents = [a for a in listed if not terminations[a]]
        return self.observe(listed), actions, terminations, {}, {}
