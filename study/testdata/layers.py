"""A wrapper, and a vector env of a size of its own."""

import gymnasium


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, size=1):
        super().__init__(env)
        self.size = size

    def reward(self, reward):
        return reward + self.size


def three():
    return gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="sync")
