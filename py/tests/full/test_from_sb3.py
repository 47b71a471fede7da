"""What from_sb3 writes beside the weights, and what it refuses."""

import json
import pickle
import re

import gymnasium
import numpy as np
import pytest
import safetensors
import sb3_support
import torch
from gymnasium import spaces, wrappers
from sb3_support import Case, Noise, train
from stable_baselines3 import PPO, SAC
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

import gymbridge

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "policy.safetensors"


def stored(path):
    """Return a file's format, its manifest and the shapes of its tensors."""
    with safetensors.safe_open(path, "numpy") as file:
        meta, names = file.metadata(), file.keys()
        shapes = {name: file.get_slice(name).get_shape() for name in names}
    return meta["format_version"], json.loads(meta["manifest"]), shapes


@pytest.mark.parametrize(
    ("learner", "env", "theirs", "ours"),
    [
        ("PPO", "Pendulum-v1", {}, {}),
        ("PPO", "Pendulum-v1", {"sde": True}, {"use_sde": True}),
        ("RecurrentPPO", "CartPole-v1", {}, {"recurrent": "lstm", "lstm_hidden_size": 12}),
        ("DQN", "CartPole-v1", {}, {}),
        ("SAC", "Pendulum-v1", {}, {}),
        ("TD3", "Pendulum-v1", {}, {}),
    ],
)
def test_it_writes_the_tensors_of_our_own_learner(learner, env, theirs, ours, out):
    envs = vec_env.VecNormalize(make_vec_env(env))
    policy = gymbridge.from_sb3(train(learner, envs, net_arch=[8, 6], **theirs), out)
    ours = ours | {"net_arch": [8, 6], "normalize_obs": True, "robust_obs": False}
    ours |= {"steps": 1, "eval_episodes": 0}
    own = gymbridge.train(policy.algo, env, out=out.parent / "run", threads=1, **ours)
    (found, manifest, shapes), (version, wanted, wanted_shapes) = stored(out), stored(own.path)
    assert (found, shapes) == (version, wanted_shapes)
    for field in "head", "memory":
        assert manifest.get(field) == wanted.get(field)


@pytest.mark.parametrize(
    "case",
    [
        Case("PPO", "vector", "box", "normalize", {"clip_obs": 3}, sde=True),
        Case("RecurrentPPO", "boxes", "discrete", "normalize", {"clip_obs": 20}),
        Case("DQN", "image", network={"normalize_images": False}),
        Case("SAC", "bytes", "box"),
    ],
    ids=str,
)
def test_a_run_starts_from_the_policy(case, out):
    """The run itself checks that its network computes what the policy's does."""
    policy = gymbridge.from_sb3(case.train(), out)
    env = f"{sb3_support.__file__}:Noise"
    settings = {"steps": 1, "eval_episodes": 0, "threads": 1, "out": out.parent / "run"}
    settings["env_args"] = {"observation": case.observation, "action": case.action}
    own = gymbridge.train(policy.algo, env, init_from=policy, **settings)
    assert stored(own.path)[2] == stored(out)[2]


def test_samples_spread_as_the_models_do(out):
    for case in (
        Case("PPO", action="box", network={"log_std_init": -2}),
        Case("PPO", action="box", network={"log_std_init": -3}, sde=True),
        Case("SAC", action="box"),
        Case("SAC", action="box", sde=True),
    ):
        model, observations = case.train(), np.ones((4000, 5), np.float32)
        gymbridge.from_sb3(model, out)
        ours, _ = gymbridge.Policy.load(out, seed=0).predict(observations, deterministic=False)
        if case.sde:
            model.policy.reset_noise(len(observations))
        theirs, _ = model.predict(observations)
        np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.1)


def test_eval_opens_the_env_with_its_arguments_and_wrappers(out):
    def make():
        pendulum = gymnasium.make("Pendulum-v1", g=4.0, max_episode_steps=30)
        return wrappers.FrameStackObservation(pendulum, 2)

    envs = vec_env.VecNormalize(make_vec_env(make, seed=0))
    policy = gymbridge.from_sb3(train("SAC", envs), out)
    assert (policy.env_id, policy.env_args) == ("Pendulum-v1", {"g": 4, "max_episode_steps": 30})
    [wrapper] = policy.wrappers
    assert wrapper["args"]["stack_size"] == 2
    assert gymbridge.evaluate(out, episodes=2, wrappers=[wrapper["name"]]).lengths == [30, 30]


def assert_eval_acts_as(model, policy, wrap):
    """Play an episode by `eval`, and give the model the same observations through `wrap`."""
    record = policy.path.with_suffix(".npz")
    gymbridge.evaluate(policy.path, episodes=1, record=record)
    with np.load(record) as data:
        frames, actions = data["observations"], data["actions"]
    replayed = iter(frames[:, -1] if policy.frame_stack else frames)
    raw = gymnasium.make("Pendulum-v1")
    env = wrap(wrappers.TransformObservation(raw, lambda _: next(replayed), None))
    seen = env.reset()
    for action in actions[:20]:
        theirs, _ = model.predict(seen, deterministic=True)
        np.testing.assert_allclose(action, theirs[0], atol=1e-4)
        seen = env.step(theirs)[0]


@pytest.mark.parametrize("order", ["stack", "normalize stack", "stack normalize"])
def test_eval_stacks_frames_as_the_model_got_them(order, out):
    def wrap(env, statistics=None):
        env = vec_env.DummyVecEnv([lambda env=env: env])
        for name in order.split():
            if name == "stack":
                env = vec_env.VecFrameStack(env, 3)
            else:
                env = vec_env.VecNormalize(env, training=statistics is None)
                env.obs_rms = statistics or env.obs_rms
        return env

    model = train("PPO", wrap(gymnasium.make("Pendulum-v1")))
    policy = gymbridge.from_sb3(model, out)
    statistics = getattr(model.get_vec_normalize_env(), "obs_rms", None)
    assert policy.frame_stack == 3
    assert_eval_acts_as(model, policy, lambda env: wrap(env, statistics))


def test_the_statistics_of_a_gymnasium_wrapper_must_be_handed_over(out):
    def wrap(env):
        env = wrappers.NormalizeObservation(env)
        env.obs_rms, env.update_running_mean = trained.obs_rms, False
        return vec_env.DummyVecEnv([lambda: env])

    trained = wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))
    model = train("SAC", vec_env.DummyVecEnv([lambda: trained]))
    unregistered = PPO("MlpPolicy", wrappers.NormalizeObservation(Noise()))
    for lacking in model, unregistered:
        with pytest.raises(ValueError, match="has a NormalizeObservation wrapper"):
            gymbridge.from_sb3(lacking, out)
    model.env = vec_env.VecNormalize(make_vec_env("Pendulum-v1"), clip_obs=np.inf)
    model.env.obs_rms = trained.obs_rms
    assert_eval_acts_as(model, gymbridge.from_sb3(model, out), wrap)


def test_an_off_policy_model_alone_needs_word_of_its_statistics(out, tmp_path):
    def alone(env):
        train("SAC", env).save(tmp_path / "model.zip")
        return SAC.load(tmp_path / "model.zip")

    for observation in "vector", "float64", "boxes":
        env = Case("SAC", observation, "box", "normalize").env()
        policy = "MultiInputPolicy" if observation == "boxes" else "MlpPolicy"
        train("SAC", env, policy).save(tmp_path / "model.zip")
        with pytest.raises(ValueError, match="trained with a VecNormalize"):
            gymbridge.from_sb3(SAC.load(tmp_path / "model.zip"), out)
    gymbridge.from_sb3(alone(Case("SAC", "float64", "box").env()), out)
    gymbridge.from_sb3(alone(make_vec_env("Pendulum-v1")), out, vec_normalize=False)
    gymbridge.from_sb3(SAC.load(tmp_path / "model.zip", make_vec_env("Pendulum-v1")), out)


def test_a_model_that_was_loaded_alone(out, tmp_path):
    trained = train("PPO", vec_env.VecNormalize(make_vec_env("Pendulum-v1")))
    trained.save(tmp_path / "model.zip")
    trained.env.save(tmp_path / "statistics.pkl")
    whole = gymbridge.from_sb3(trained, tmp_path / "whole.safetensors")
    model = PPO.load(tmp_path / "model.zip")
    for lacking in model, PPO.load(tmp_path / "model.zip", make_vec_env("Pendulum-v1")):
        with pytest.raises(ValueError, match="trained with a VecNormalize"):
            gymbridge.from_sb3(lacking, out)
    assert gymbridge.from_sb3(model, out, vec_normalize=False).env_id == ""
    with pytest.raises(gymbridge.BridgeError, match="does not name its env"):
        gymbridge.evaluate(out)
    assert gymbridge.evaluate(out, "Pendulum-v1", episodes=1).lengths == [200]

    alone = pickle.loads((tmp_path / "statistics.pkl").read_bytes())
    observation = np.float32([0.6, 0.8, 3])
    action, _ = gymbridge.from_sb3(model, out, alone).predict(observation)
    assert action == whole.predict(observation)[0]
    attached = vec_env.VecNormalize.load(tmp_path / "statistics.pkl", make_vec_env("Pendulum-v1"))
    gymbridge.from_sb3(model, out, attached)
    assert out.read_bytes() == whole.path.read_bytes()

    with pytest.raises(ValueError, match=r"gives the shape \(4,\), but the model takes \(3,\)"):
        gymbridge.from_sb3(model, out, vec_env.VecNormalize(make_vec_env("CartPole-v1")))
    with pytest.raises(TypeError, match=r"VecNormalize\.load"):
        gymbridge.from_sb3(model, out, tmp_path / "statistics.pkl")
    with pytest.raises(TypeError, match="takes a loaded model"):
        gymbridge.from_sb3(tmp_path / "model.zip", out)
    with pytest.raises(FileExistsError, match="is no policy"):
        gymbridge.from_sb3(model, tmp_path / "model.zip", attached)
    PPO.load(tmp_path / "model.zip")


def first_image(path):
    """Return where the channels lie in the image that the first convolution reads."""
    nodes = stored(path)[1]["network"]["graph"]["nodes"]
    image = next(node["args"]["image"] for node in nodes if node["op"] == "conv")
    return {side: image[side] for side in ("planes", "depth")}


def test_images_of_a_model_without_an_env_have_channels_first(out):
    model = PPO("CnnPolicy", Noise("image"))
    gymbridge.from_sb3(model, out)
    _, manifest, shapes = stored(out)
    assert manifest["env"]["observation"]["shape"] == [44, 52, 3]
    assert shapes["network.conv.0.weight"] == [8 * 8 * 3, 32]
    assert first_image(out) == {"planes": 1, "depth": 3}
    model.env = None
    with pytest.warns(UserWarning, match=r"takes images as \(3, 44, 52\)"):
        gymbridge.from_sb3(model, out)
    assert first_image(out) == {"planes": 3, "depth": 1}


def test_a_model_that_ignored_masks_still_does(out):
    taxi = max(id for id in gymnasium.registry if id.startswith("Taxi-"))
    gymbridge.from_sb3(PPO("MlpPolicy", taxi), out)
    assert stored(out)[1]["mask"] == "ignored"


class Unknown(vec_env.VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


def test_wrappers_that_a_policy_cannot_describe(out):
    with pytest.warns(UserWarning, match="as test_from_sb3.Unknown gives them"):
        policy = gymbridge.from_sb3(PPO("MlpPolicy", Unknown(make_vec_env("CartPole-v1"))), out)
    assert policy.env_id == ""
    env = wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 2 * reward)
    with pytest.warns(UserWarning, match="TransformReward, but cannot store its arguments"):
        assert len(gymbridge.from_sb3(PPO("MlpPolicy", env), out).wrappers) == 1


class Sorting(FlattenExtractor):
    def forward(self, observations):
        return observations.sort().values


class OwnPolicy(ActorCriticPolicy):
    def get_distribution(self, obs):
        return super().get_distribution(-obs)


def hooked():
    model = PPO("MlpPolicy", Noise())
    nn.utils.spectral_norm(model.policy.action_net)
    return model


def diverged():
    model = PPO("MlpPolicy", Noise())
    nn.init.constant_(model.policy.action_net.bias, torch.nan)
    return model


def counts_from_one():
    model = PPO("MlpPolicy", Noise())
    model.action_space = spaces.Discrete(4, start=1)
    return model


def built(**network):
    return lambda: PPO("MlpPolicy", Noise(), policy_kwargs=network)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (built(features_extractor_class=Sorting), "return observations.sort().values"),
        (lambda: PPO(OwnPolicy, Noise()), "policy is a test_from_sb3.OwnPolicy with its own"),
        (hooked, "policy.action_net has a forward hook"),
        (diverged, "network.dense.2.bias would not be finite"),
        (counts_from_one, "action is Discrete(4, start=1)"),
        (
            lambda: PPO("MlpPolicy", Unknown(vec_env.VecNormalize(make_vec_env("CartPole-v1")))),
            "the wrapper test_from_sb3.Unknown",
        ),
    ],
)
def test_refusals_name_the_cause_and_keep_the_old_file(make, message, out):
    gymbridge.from_sb3(built()(), out)
    before = out.read_bytes()
    with pytest.raises(ValueError, match=re.escape(message)):
        gymbridge.from_sb3(make(), out)
    assert out.read_bytes() == before
    assert list(out.parent.iterdir()) == [out]
