"""A policy with memory, beside sb3-contrib's RecurrentPPO."""

import gymnasium
import numpy as np
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import gymbridge

ENV = "Pendulum-v1"


def test_it_takes_the_place_of_recurrent_ppo(tmp_path):
    settings = {"recurrent": "lstm", "lstm_hidden_size": 8, "steps": 1, "eval_episodes": 0}
    ours = gymbridge.train("ppo", ENV, out=tmp_path, progress=False, threads=1, **settings)
    theirs = RecurrentPPO("MlpLstmPolicy", ENV, policy_kwargs={"lstm_hidden_size": 8})
    for observation, starts in (np.ones(3), [False]), (np.ones((2, 3)), [False, True]):
        forms = []
        for first, second in (ours, theirs), (theirs, ours):
            action, state = second.predict(observation, first.predict(observation)[1], starts)
            forms.append([type(state), *((a.shape, a.dtype) for a in (action, *state))])
        assert forms[0] == forms[1]

    def play(env, seed):
        (observation, _), state, total, over = env.reset(seed=seed), None, 0, False
        while not over:
            action, state = ours.predict(observation, state)
            observation, reward, _, over, _ = env.step(action)
            total += reward
        return total

    env = gymnasium.make(ENV)
    wanted = [play(env, seed) for seed in (0, None, 1, None)]
    for evaluate, more in (evaluate_policy, {}), (evaluate_with_masks, {"use_masking": False}):
        returns, _ = evaluate(ours, make_vec_env(ENV, 2, 0), 4, return_episode_rewards=True, **more)
        np.testing.assert_allclose(sorted(returns), sorted(wanted), atol=0.01)
