"""Envs as other people write them: normalised, pooled, short of seeds, or with text."""

import collections
import sys
import types

import gymnasium
import numpy as np
import pytest
from bridge_support import refused
from gymnasium import spaces, vector, wrappers

from gymbridge._worker.host import Host

CLIFF = "gymnasium.envs.toy_text:CliffWalkingEnv"


@pytest.fixture
def open_envs(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    hosts = []

    def open_envs(make, **more):
        if callable(make):
            monkeypatch.setitem(sys.modules, "made", types.SimpleNamespace(make=make))
        hosts.append(host := Host())
        request = {"protocol": 2, "env": "made:make" if callable(make) else make, "envs": 1}
        return host, host.open(request | {"batch": True, "task_seed": 0} | more)

    yield open_envs
    for host in hosts:
        host.close()


class Echo(gymnasium.Env):
    """Shows its seed, which must be below a limit."""

    observation_space, action_space = spaces.Box(0, 2**32, (1,), float), spaces.Discrete(2)

    def __init__(self, limit=2**32, error=ValueError):
        self.limit, self.error = limit, error

    def reset(self, *, seed=None, options=None):
        if (seed or 0) >= self.limit:
            raise self.error("no such scenario")
        return np.array([seed or 0.0]), {}

    def step(self, action):
        return np.zeros(1), 1.0, True, False, {}


def shown(observations):
    return np.frombuffer(observations[0]).tolist()


def normalised():
    return wrappers.NormalizeReward(Echo())


def frozen():
    env = wrappers.NormalizeObservation(Echo())
    env.update_running_mean = False
    return env


class Holder(Echo):
    def __init__(self):
        self.parts = {"inner": normalised()}


class OwnScaler(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.obs_rms = wrappers.utils.RunningMeanStd()


class RunningScaler(OwnScaler):
    def reset(self, **given):
        observation, info = self.env.reset(**given)
        self.obs_rms.update(observation[None])
        return observation - self.obs_rms.mean, info


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: wrappers.ClipReward(normalised(), -10, 10), ["NormalizeReward"]),
        (lambda: vector.SyncVectorEnv([Echo, normalised]), ["NormalizeReward"]),
        (lambda: vector.AsyncVectorEnv([normalised] * 2), ["NormalizeReward"]),
        (
            lambda: wrappers.vector.NormalizeObservation(vector.SyncVectorEnv([Echo])),
            ["NormalizeObservation"],
        ),
        (Holder, ["NormalizeReward"]),
        (lambda: RunningScaler(Echo()), ["RunningScaler"]),
        (lambda: OwnScaler(Echo()), None),
        (frozen, None),
        (Echo, None),
    ],
)
def test_running_statistics_are_found_wherever_they_are(open_envs, make, names):
    assert open_envs(make)[1].get("normalizers") == names


@pytest.mark.parametrize(
    "make", [lambda: Echo(10), lambda: vector.SyncVectorEnv([lambda: Echo(10)])]
)
def test_seed_range(open_envs, make):
    with refused("env", "add --set seed_range=N"):
        open_envs(make)[0].reset([1234])
    with refused("env", "lower seed_range, which is 100"):
        open_envs(make, seed_range=100)[0].reset([1234])
    assert shown(open_envs(make, seed_range=10)[0].reset([1234])) == [4]


def test_a_reset_that_fails_with_any_seed_does_not_blame_the_seed(open_envs):
    with pytest.raises(ValueError, match=r"no such scenario$"):
        open_envs(lambda: Echo(0))[0].reset([1234])


def test_a_seed_that_overflows_int32_is_shortened(open_envs):
    assert shown(open_envs(lambda: Echo(2**31, TypeError))[0].reset([2**31 + 5])) == [5]
    assert shown(open_envs(Echo)[0].reset([2**31 + 5])) == [2**31 + 5]


def test_the_vector_env_of_ale_gives_true_scores(open_envs):
    pytest.importorskip("ale_py.vector_env")
    host, opened = open_envs(lambda: gymnasium.make_vec("ALE/SpaceInvaders-v5", episodic_life=True))
    assert opened["atari"]["clip_reward"] and opened["atari"]["terminal_on_life_loss"]
    host.reset([2**32 - 1])
    rewards, ended = set(), False
    while not ended:
        _, data, [ended], *_, (keys, table), _ = host.step(np.int64(1).tobytes())
        [reward] = np.frombuffer(data)
        rewards.add(reward)
    assert max(rewards) >= 5 and np.frombuffer(table)[keys.index("lives")] == 0


PoolSpec = collections.namedtuple("PoolSpec", "config")
PoolConfig = collections.namedtuple("PoolConfig", "seed env_seed num_envs batch_size")


class Pool(vector.VectorEnv):
    """Takes its seed as EnvPool does: only from the spec that it is made with."""

    __module__ = "envpool.imitation"
    observation_space = single_observation_space = Echo.observation_space
    action_space = single_action_space = Echo.action_space
    num_envs = 2

    def __init__(self, spec):
        self.spec, self.config = spec, spec.config._asdict()

    def reset(self, *, seed=None, options=None):
        assert seed is None and self.config["seed"] + self.num_envs <= 2**31
        return self.config["seed"] + np.array([[0.0], [1.0]]), {}


@pytest.mark.parametrize("wrap", [lambda pool: pool, vector.VectorWrapper])
def test_a_pool_follows_the_seeds_of_its_resets(open_envs, wrap):
    host, other = (
        open_envs(lambda seed=seed: wrap(Pool(PoolSpec(PoolConfig(seed, [], 2, 2)))))[0]
        for seed in (42, 43)
    )
    first = shown(host.reset([1, 2]))
    assert len({*first, *shown(host.reset([3, 4])), *shown(other.reset([1, 2]))}) == 6
    assert shown(host.reset([1, 2])) == first


class Told(Echo):
    def __init__(self, **parts):
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        return {"at": [3.0], "more": {"mission": "go", "speed": [4.0]}}, {}


def test_text_in_a_dict_is_left_out_with_a_warning(open_envs):
    box, text = Echo.observation_space, spaces.Text(5)
    host, opened = open_envs(lambda: Told(at=box, more=spaces.Dict(mission=text, speed=box)))
    assert opened["warnings"][0].startswith('observation["more"]["mission"] is text')
    assert np.frombuffer(host.reset(None)[0]).tolist() == [3, 4]
    with refused("setup", 'observation["mission"] is a Text'):
        open_envs(lambda: Told(mission=text))
    with refused("setup", 'observation["jobs"][…] is a Text'):
        open_envs(lambda: Told(at=box, jobs=spaces.Sequence(text)))


@pytest.mark.parametrize("method", ["reset", "step"])
@pytest.mark.parametrize("wrap", [lambda env: env, wrappers.RecordEpisodeStatistics])
def test_a_missing_method_is_named(open_envs, method, wrap):
    lacking = type("Lacking", (Echo,), {method: getattr(gymnasium.Env, method)})
    with refused("setup", f"gave a Lacking with no {method}; an env needs {method}(self"):
        open_envs(lambda: wrap(lacking()))


def test_a_reset_that_returns_nothing_is_not_the_old_api(open_envs):
    with refused("contract", "it needs a return statement"):
        open_envs(type("Mute", (Echo,), {"reset": lambda *_, **__: None}))[0].reset(None)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("envs/__init__", "{package}/Stairs"),
        ("a/ids", "Up{package}-v1"),
        ("ids", "{package}:Down-v0"),
    ],
)
def test_an_id_that_a_submodule_registers(open_envs, tmp_path, monkeypatch, module, name):
    package = f"loft{len(module)}"
    name = name.format(package=package)
    registers = f"import gymnasium; gymnasium.register({name.rpartition(':')[2]!r}, {CLIFF!r})"
    for path, text in {
        f"{package}-1.dist-info/METADATA": f"Name: {package}\nVersion: 1\nRequires-Dist: gymnasium",
        f"{package}-1.dist-info/top_level.txt": package,
        f"{package}/__init__.py": "",
        f"{package}/__main__.py": f"raise KeyboardInterrupt\n{registers}",
        f"{package}/{module}.py": f"import {package}_needs\n{registers}",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    with refused("setup", f"No module named '{package}_needs'"):
        open_envs(name)
    monkeypatch.setitem(sys.modules, f"{package}_needs", sys)
    assert open_envs(name)[1]["env"] == name
    del gymnasium.registry[name.rpartition(":")[2]]
