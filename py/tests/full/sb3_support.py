"""Trains small Stable-Baselines3 models, and records what they do."""

import copy
import dataclasses

import gymnasium
import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common import vec_env

ENVS, STEPS = 20, 50
ON_POLICY = "PPO", "A2C", "TRPO", "MaskablePPO", "RecurrentPPO"

torch.set_num_threads(1)

VECTOR = spaces.Box(-np.inf, np.inf, (5,))
IMAGE = spaces.Box(0, 255, (44, 52, 3), np.uint8)
OBSERVATIONS = {
    "vector": VECTOR,
    "float64": spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
    "bytes": spaces.Box(0, 255, (3, 4), np.uint8),
    "discrete": spaces.Discrete(30),
    "multidiscrete": spaces.MultiDiscrete([3, 5, 4]),
    "bits": spaces.MultiBinary(7),
    "image": IMAGE,
    "channels_first": spaces.Box(0, 255, (2, 44, 52), np.uint8),
    "float_image": spaces.Box(0, 1, (2, 44, 52)),
    # The keys are not in the order of their names.
    "boxes": spaces.Dict([("z", VECTOR), ("a", spaces.Box(-2, 3, (2, 2)))]),
    "dict": spaces.Dict([("z", VECTOR), ("m", spaces.Discrete(4)), ("b", spaces.MultiBinary(3))]),
    "cameras": spaces.Dict(
        [("z", IMAGE), ("m", VECTOR), ("b", spaces.Box(0, 255, (40, 44, 1), np.uint8))]
    ),
}
ACTIONS = {
    "discrete": spaces.Discrete(4),
    "multidiscrete": spaces.MultiDiscrete([3, 2, 4]),
    "bits": spaces.MultiBinary(3),
    "box": spaces.Box(np.float32([-2, -0.5, -1]), np.float32([2, 3, 1])),
    "matrix": spaces.Box(-3, 1, (2, 2)),
}


def draw(space, rng):
    """Unlike `space.sample`, this gives images that differ, and numbers far enough out to clip."""
    if isinstance(space, spaces.Dict):
        return {key: draw(part, rng) for key, part in space.items()}
    if not isinstance(space, spaces.Box):
        return space.sample()
    if space.is_bounded():
        shades = rng.random(space.shape) ** rng.lognormal(0, 1.5)
        return (space.low + shades * (space.high - space.low)).astype(space.dtype)
    return (1 + rng.standard_t(2, space.shape).clip(-100, 100)).astype(space.dtype)


class Noise(gymnasium.Env):
    """Random observations, rewards and masks, in episodes of random length."""

    def __init__(self, observation="vector", action="discrete"):
        self._space = copy.deepcopy(OBSERVATIONS[observation])  # VecNormalize changes the other
        self.observation_space = copy.deepcopy(self._space)
        self.action_space = copy.deepcopy(ACTIONS[action])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self._space.seed(seed)
        return draw(self._space, self.np_random), {}

    def step(self, action):
        rng = self.np_random
        return draw(self._space, rng), 5 * rng.normal(), bool(rng.random() < 0.1), False, {}

    def action_masks(self):
        space, rng = self.action_space, self.np_random
        counts = [2] * space.n if isinstance(space, spaces.MultiBinary) else None
        counts = counts or np.ravel(getattr(space, "nvec", None) if space.shape else space.n)
        return np.concatenate([rng.permutation(n) <= rng.integers(n) for n in counts])


@dataclasses.dataclass
class Case:
    learner: str
    observation: str = "vector"
    action: str = "discrete"
    wrappers: str = ""  # of normalize, stack and transpose, the innermost first
    normalize: dict = dataclasses.field(default_factory=dict)
    network: dict = dataclasses.field(default_factory=dict)
    sde: bool = False
    policy: object = ""

    def __str__(self):
        settings = {**self.normalize, **self.network}
        named = [f"{k}={getattr(v, '__name__', v)}" for k, v in settings.items()]
        parts = self.learner, self.observation, self.action, self.wrappers
        parts += (getattr(self.policy, "__name__", self.policy),)
        return "-".join(filter(None, (*parts, "sde" * self.sde, *named))).replace(" ", "_")

    def env(self):
        env = vec_env.DummyVecEnv([lambda: Noise(self.observation, self.action)] * ENVS)
        wrap = {
            "normalize": lambda env: vec_env.VecNormalize(env, **self.normalize),
            "stack": lambda env: vec_env.VecFrameStack(env, 3),
            "transpose": vec_env.VecTransposeImage,
        }
        for name in self.wrappers.split():
            env = wrap[name](env)
        return env

    def train(self):
        env, policy = self.env(), "MlpPolicy"
        if isinstance(env.observation_space, spaces.Dict):
            policy = "MultiInputPolicy"
        elif len(env.observation_space.shape) == 3:
            policy = "CnnPolicy"
        return train(self.learner, env, self.policy or policy, self.sde, **self.network)


def train(learner, env, policy="MlpPolicy", sde=False, **network):
    """Return a model after a few updates."""
    settings = {"learning_starts": 0, "buffer_size": 200, "batch_size": 16, "train_freq": 1}
    if learner in ON_POLICY:
        # An orthogonal head starts so small that rounding would pick the action.
        settings, network = {"n_steps": 4}, {"ortho_init": False} | network
        settings |= {"batch_size": 4 * env.num_envs} if learner != "A2C" else {}
        settings |= {"n_epochs": 2} if learner.endswith("PPO") else {}
        settings |= {"cg_max_steps": 2, "n_critic_updates": 1} if learner == "TRPO" else {}
    if learner == "RecurrentPPO":
        policy, network = policy.replace("Policy", "LstmPolicy"), {"lstm_hidden_size": 12} | network
    settings |= {"use_sde": True} if sde else {}
    cls = getattr(stable_baselines3, learner, None) or getattr(sb3_contrib, learner)
    model = cls(policy, env, policy_kwargs=network, seed=0, device="cpu", **settings)
    if learner == "RecurrentPPO" and isinstance(env.action_space, spaces.MultiBinary):
        # Its buffer would keep the bits as int8, on which its own loss fails.
        model.rollout_buffer.action_space = spaces.Box(0, 1, env.action_space.shape)
    return model.learn(4 * env.num_envs)


@dataclasses.dataclass
class Step:
    """What a policy is given, and what the model made of it."""

    observation: object
    starts: np.ndarray
    masks: object
    action: np.ndarray
    scores: object  # the probability or the value of each choice, or None


def play(model, env=None):
    """Yield the model's steps, each with the observation from beneath all vector wrappers."""
    env = env or model.env
    normalizer = vec_env.unwrap_vec_normalize(env)
    if normalizer:
        normalizer.training = False
    frames = Frames(env)
    model.policy.set_training_mode(False)
    seen, state, starts = env.reset(), None, np.ones(env.num_envs, bool)
    for _ in range(STEPS):
        masked = isinstance(model, sb3_contrib.MaskablePPO)
        masks = {"action_masks": np.stack(env.env_method("action_masks"))} if masked else {}
        scores = _scores(model, seen, state, starts, masks, normalizer)
        action, state = model.predict(seen, state, starts, deterministic=True, **masks)
        yield Step(frames.next(starts), starts, masks.get("action_masks"), action, scores)
        seen, _, starts, _ = env.step(action)


@torch.no_grad()
def _scores(model, seen, state, starts, masks, normalizer):
    policy = model.policy
    if isinstance(model.action_space, spaces.Box):
        return None
    x, _ = policy.obs_to_tensor(seen)
    if not hasattr(policy, "get_distribution"):
        values = policy.q_net(x) if hasattr(policy, "q_net") else policy.quantile_net(x).mean(1)
        return normalizer.unnormalize_reward(values.numpy()) if normalizer else values.numpy()
    if isinstance(model, sb3_contrib.RecurrentPPO):
        layers, _, hidden = policy.lstm_hidden_state_shape
        state = state or [np.zeros((layers, len(starts), hidden), np.float32)] * 2
        found, _ = policy.get_distribution(
            x, tuple(map(torch.tensor, state)), torch.tensor(starts).float()
        )
    else:
        found = policy.get_distribution(x, **masks)
    parts = getattr(found, "distributions", None) or found.distribution
    if isinstance(parts, torch.distributions.Bernoulli):
        return torch.stack([1 - parts.probs, parts.probs], 2).flatten(1).numpy()
    return torch.cat([p.probs for p in (parts if isinstance(parts, list) else [parts])], 1).numpy()


class Frames:
    """Gives the latest raw observations, stacked as docs/from-sb3.md says to."""

    def __init__(self, env):
        self._base, self._stacks = env.unwrapped, {}
        stack = vec_env.unwrap_vec_wrapper(env, vec_env.VecFrameStack)
        self._count = stack.stacked_obs.n_stack if stack else 0
        self._inner = vec_env.unwrap_vec_normalize(stack) if stack else None

    def next(self, starts):
        parts = {key: self._stack(key, frame, starts) for key, frame in self._base.buf_obs.items()}
        return parts.get(None, parts)

    def _stack(self, key, frame, starts):
        if not self._count:
            return frame.copy()
        stack = self._stacks.get(key, np.stack([frame] * self._count, 1)).copy()
        moments = self._inner and self._inner.obs_rms
        moments = moments.get(key) if isinstance(moments, dict) else moments
        stack[starts] = moments.mean if moments else 0
        self._stacks[key] = np.concatenate([stack[:, 1:], frame[:, None]], 1)
        return self._stacks[key]
