"""A converted model gives Stable-Baselines3's own actions in Go, Python and ONNX Runtime.

GYMBRIDGE_SB3_MATRIX=1 adds every learner with every kind of policy and action.
"""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_support import ENVS, ON_POLICY, Case, play, train
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from torch import nn

import gymbridge

HERE = Path(__file__).parent
TOLERANCE = 1e-4

pytestmark = pytest.mark.filterwarnings("ignore:the policy takes the last")


class Fusion(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 13)
        self.eyes = nn.Sequential(
            *(nn.Conv2d(3, 8, 5, 3, 2), nn.BatchNorm2d(8), nn.Mish(), nn.AdaptiveMaxPool2d(1))
        )

    def forward(self, observation):
        return torch.cat([self.eyes(observation["z"]).flatten(1), observation["m"].tanh()], 1)


class Trunk(nn.Module):
    latent_dim_pi = latent_dim_vf = 8

    def __init__(self, inputs):
        super().__init__()
        self.shared = nn.Sequential(nn.Linear(inputs, 8), nn.LayerNorm(8), nn.Dropout())

    def forward(self, features):
        return self.forward_actor(features), self.forward_critic(features)

    def forward_actor(self, features):
        return self.shared(features).sin()

    forward_critic = forward_actor


class OwnLayers(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = Trunk(self.features_dim)


QUICK = [
    Case("PPO", "vector", "box", "normalize stack", {"clip_obs": 2, "epsilon": 0.1}),
    Case("PPO", "cameras", "bits", "stack normalize", {"norm_obs_keys": ["m"]}),
    Case("A2C", "dict", "matrix", network={"net_arch": [], "use_expln": True}, sde=True),
    Case("TRPO", "bytes", "multidiscrete", "normalize", network={"activation_fn": nn.ELU}),
    Case("MaskablePPO", "dict", "multidiscrete", "normalize", {"norm_obs_keys": ["z"]}),
    Case("RecurrentPPO", "boxes", network={"n_lstm_layers": 2}),
    Case("DQN", "image", "discrete", "stack"),
    Case("QRDQN", "vector", "discrete", "normalize"),
    Case("SAC", "boxes", "box", "normalize", {"norm_obs_keys": ["a"]}, sde=True),
    Case("TD3", "float64", "box"),
    Case("TQC", "vector", "box"),
    Case("PPO", "cameras", "box", network={"features_extractor_class": Fusion}),
    Case("SAC", "vector", "box", "normalize", {"clip_obs": 3}, {"activation_fn": nn.GELU}),
    Case("A2C", "vector", "discrete", "normalize", {"clip_obs": 3}, policy=OwnLayers),
]


def matrix():
    discrete, boxes = ["discrete", "multidiscrete", "bits"], ["box"]
    takes = dict.fromkeys(ON_POLICY, discrete + boxes) | {"MaskablePPO": discrete}
    takes |= dict.fromkeys(["DQN", "QRDQN"], discrete[:1])
    takes |= dict.fromkeys(["SAC", "TD3", "DDPG", "TQC"], boxes)
    raw_pixels = {"normalize_images": False}
    normalized = raw_pixels | {"features_extractor_kwargs": {"normalized_image": True}}
    for learner, actions in takes.items():
        for action, wrappers in itertools.product(actions, ["", "normalize"]):
            yield Case(learner, "vector", action, wrappers)
        action = actions[-1]
        yield Case(learner, "image", action)
        yield Case(learner, "channels_first", action, "normalize", network=normalized)
        yield Case(learner, "cameras", action)
        # A replay buffer cannot take images that are transposed outside VecNormalize.
        wrappers = "normalize" if learner in ON_POLICY else "transpose normalize"
        yield Case(learner, "cameras", action, wrappers, {"norm_obs_keys": ["m"]})
    for wrappers in "", "normalize":
        for learner in "PPO", "A2C", "TRPO", "RecurrentPPO", "SAC", "TQC":
            yield Case(learner, "vector", "box", wrappers, sde=True)
        for learner in "PPO", "RecurrentPPO":
            yield Case(learner, "vector", "box", wrappers, {}, {"squash_output": True}, sde=True)
    yield Case("PPO", "vector", "matrix", network={"full_std": False}, sde=True)
    for network in {"use_expln": True, "log_std_init": 0.5}, {"clip_mean": 0.1}, {"clip_mean": 0}:
        yield Case("SAC", "vector", "matrix", network=network, sde=True)
    for observation in "float64", "bytes", "discrete", "multidiscrete", "bits", "dict":
        yield Case("PPO", observation, "matrix")
    for clip in 0.5, 50, np.inf:
        yield Case("PPO", "vector", "box", "normalize", {"clip_obs": clip})
    yield Case("DQN", wrappers="normalize", normalize={"norm_obs": False})
    yield Case("PPO", "boxes", "box", "normalize", {"norm_obs_keys": ["z"], "clip_obs": 1})
    for activation in nn.ReLU, nn.LeakyReLU, nn.SiLU:
        yield Case("PPO", "vector", "box", network={"activation_fn": activation})
    for observation in "vector", "float64", "boxes", "image", "channels_first", "cameras":
        yield Case("PPO", observation, "box", "stack")
    for observation, order in itertools.product(["float64", "boxes"], [1, -1]):
        yield Case("PPO", observation, "box", " ".join(["normalize", "stack"][::order]))
    yield Case("PPO", "image", "box", "transpose stack")
    yield Case("PPO", "image", "box", "transpose normalize", {"clip_obs": 1}, normalized)
    yield Case("PPO", "cameras", "box", "transpose normalize", network=normalized)
    yield Case("PPO", "image", "box", policy="MlpPolicy")
    yield Case("PPO", "image", "box", network=raw_pixels)
    yield Case("PPO", "float_image", "box", network=normalized)
    yield Case("PPO", "image", "box", network={"net_arch": [16]})
    for learner, shared in ("PPO", False), ("RecurrentPPO", False), ("SAC", True), ("TD3", True):
        yield Case(learner, "image", "box", network={"share_features_extractor": shared})
    for network in (
        {"n_lstm_layers": 3, "lstm_kwargs": {"dropout": 0.5}},
        {"shared_lstm": True, "enable_critic_lstm": False},
        {"enable_critic_lstm": False, "net_arch": []},
        {"lstm_kwargs": {"bias": False}},
    ):
        yield Case("RecurrentPPO", "vector", "box", network=network)


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "act"
    build = ["go", "build", "-o", program, "./internal/testing/act"]
    subprocess.run(build, cwd=HERE.parents[2], check=True)
    return program


def leaves(observation):
    """Return the arrays of an observation in the policy's order, under their names in ONNX."""
    if not isinstance(observation, dict):
        return {"obs": observation}
    return {f"obs[{json.dumps(key)}]": observation[key] for key in sorted(observation)}


def in_python(policy, steps):
    state, actions = None, []
    for step in steps:
        if policy.algo.endswith("dqn"):
            np.testing.assert_allclose(policy.values(step.observation), step.scores, 1e-4, 1e-5)
        elif step.scores is not None:
            memory = {"state": state, "episode_start": step.starts}
            chances = policy.probabilities(step.observation, step.masks, **memory)
            np.testing.assert_allclose(chances, step.scores, atol=1e-5)
        action, state = policy.predict(step.observation, state, step.starts, True, step.masks)
        actions.append(action)
    return np.array(actions)


def in_go(act, policy, steps):
    data = []
    for step in steps:
        arrays = [array.reshape(ENVS, -1) for array in leaves(step.observation).values()]
        values = [array.astype("<f8") for array in arrays if array.dtype != np.uint8]
        fields = [step.starts[:, None], *values, *(a for a in arrays if a.dtype == np.uint8)]
        fields += [] if step.masks is None else [step.masks]
        data.append(np.hstack([field.view(np.uint8) for field in fields]).tobytes())
    output = subprocess.check_output([act, f"-envs={ENVS}", policy.path], input=b"".join(data))
    return np.frombuffer(output, "<f8")


def in_onnx(policy, steps, folder):
    feeds = [
        leaves(step.observation)
        | {"starts": step.starts}
        | ({} if step.masks is None else {"action_mask": step.masks})
        for step in steps
    ]
    arrays = {name: np.array([feed[name] for feed in feeds]) for name in feeds[0]}
    arrays = {name: a.astype("float32") if a.dtype == float else a for name, a in arrays.items()}
    files = policy.export_onnx(folder / "policy.onnx"), folder / "steps.npz", folder / "actions.npy"
    np.savez(files[1], **arrays)
    subprocess.run([os.environ["GYMBRIDGE_TEST_PYTHON"], HERE / "run_onnx.py", *files], check=True)
    return np.load(files[2])


def compare(model, policy, steps, act, folder):
    wanted = np.array([step.action for step in steps], float)
    rows = wanted.reshape(1000, -1)
    clear = np.ones(1000, bool)
    if not isinstance(model.action_space, spaces.Box):
        rows = np.concatenate([step.scores for step in steps])
        # Rounding decides between two choices that score the same, so those rows are left out.
        ranked = np.sort(np.where(np.isin(rows, (0, 1)), np.nan, rows))
        clear = ~(np.diff(ranked) < 1e-6).any(axis=1)
    assert clear.sum() >= 990
    assert np.ptp(rows, axis=0).max() > 10 * TOLERANCE, "the model hardly looks at its observation"
    for name, actions in (
        ("Python", in_python(policy, steps)),
        ("Go", in_go(act, policy, steps)),
        ("ONNX", in_onnx(policy, steps, folder)),
    ):
        errors = np.abs(actions.reshape(wanted.shape) - wanted).reshape(1000, -1).max(axis=1)
        print(f"{name} is at most {errors.max():.1e} off")
        assert errors[clear].max() < TOLERANCE, name


CASES = QUICK + (list(matrix()) if os.environ.get("GYMBRIDGE_SB3_MATRIX") else [])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_actions(case, act, tmp_path):
    model = case.train()
    policy = gymbridge.from_sb3(model, tmp_path / "policy.safetensors")
    compare(model, policy, list(play(model)), act, tmp_path)


if os.environ.get("GYMBRIDGE_SB3_MATRIX"):

    @pytest.mark.parametrize("learner", ["PPO", "DQN"])
    def test_atari(learner, act, tmp_path):
        """This needs ale-py and OpenCV beside PyTorch."""
        env = make_atari_env("ale_py:BreakoutNoFrameskip-v4", ENVS, seed=0)
        model = train(learner, VecFrameStack(env, 4), "CnnPolicy")
        policy = gymbridge.from_sb3(model, tmp_path / "policy.safetensors")
        steps = list(play(model))
        for step in steps:
            step.observation = step.observation[..., 0]
        compare(model, policy, steps, act, tmp_path)
        ours = gymbridge.make_atari(policy.env_id, **policy.env_args)
        assert ours.observation_space.shape == steps[0].observation.shape[1:] == (4, 84, 84)
        assert len(gymbridge.evaluate(policy.path, episodes=1, eval_max_steps=20).returns) == 1
