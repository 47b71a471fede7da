"""What a constructor draws is the same for every copy, and what an episode draws is not."""

import os
import random
import sys
import tempfile

import numpy as np
import pytest

from gymbridge._worker.host import Host

ENV = """
import os, random, tempfile, uuid
import gymnasium, numpy as np
from gymnasium import spaces

UNSEEDED, SEEDED = np.random.default_rng(), random.Random(1)
AT_IMPORT = np.random.default_rng().random() + np.random.rand()

class Drawn(gymnasium.Env):
    '''Shows two numbers: one drawn in the constructor, and one drawn in reset.'''
    observation_space, action_space = spaces.Box(0, 9, (2,), float), spaces.Discrete(2)
    of_class = spaces.Box(0, 1, (), float)

    def __init__(self, source="np.random.rand", task=None, rank=0):
        self.draw = eval(source)
        self.task = self.draw() if task is None else eval(task)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.array([self.task, self.draw()]), {}

    def step(self, action):
        return np.array([self.task, 0]), 0.0, True, False, {}

class Shifted(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.shift = np.random.default_rng().random()

    def observation(self, observation):
        return observation + [self.shift, 0]

def vector(kind, source, **more):
    return getattr(gymnasium.vector, kind)([lambda: Drawn(source)] * 2, **more)
"""
SOURCES = [
    "np.random.rand",
    "random.random",
    "np.random.default_rng().random",
    "np.random.RandomState().rand",
    "random.Random().random",
    "np.random.default_rng(random.getrandbits(32)).random",
    "random.seed() or random.random",
    "np.random.seed() or np.random.rand",
    "lambda env=self: env.np_random.random()",
    "spaces.Box(0, 1, (), float).sample",
    "self.of_class.sample",
    "UNSEEDED.random",
    "np.random.RandomState(np.random.randint(1000)).rand",
    "random.Random(self.np_random.random()).random",
    "(lambda own: own.seed() or own.rand)(np.random.RandomState())",
]


@pytest.fixture
def open_envs(tmp_path, monkeypatch):
    """Return a function that opens envs as a new worker would, with their module not imported."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    hosts = []

    def open_envs(args, name="Drawn", wrapper=None, count=2, **more):
        (file := tmp_path / f"drawn-{len(hosts)}.py").write_text(ENV)
        seeds = [100 * (len(hosts) + 1) + i for i in range(count)]
        request = {"protocol": 2, "env": f"{file}:{name}", "args": args, "envs": count}
        request |= {"seeds": seeds, "task_seed": 0, "batch": True}
        request["wrappers"] = wrapper and [{"name": f"{file}:{wrapper}"}]
        hosts.append(host := Host())
        host.reply = host.open(request | more)
        return host

    yield open_envs
    for host in hosts:
        host.close()


def shown(*plays):
    """Return the distinct tasks and the distinct episodes of hosts, given seeds for each."""
    data = b"".join(host.reset(seeds)[0] for host, seeds in plays)
    return [set(column) for column in np.frombuffer(data).reshape(-1, 2).T]


@pytest.mark.parametrize("source", SOURCES)
def test_copies_share_a_task_and_no_episode(open_envs, source):
    first, second = open_envs({"source": source}), open_envs({"source": source}, count=1)
    tasks, episodes = shown((first, None), (second, None), (first, [1, 2]), (second, [3]))
    assert (len(tasks), len(episodes)) == (1, 6)
    assert shown((open_envs({"source": source}, count=1), [3])) == shown((second, [3]))
    other = shown((open_envs({"source": source}, task_seed=1), None))[0]
    assert other != tasks


@pytest.mark.parametrize("kind", ["SyncVectorEnv", "AsyncVectorEnv"])
@pytest.mark.parametrize("source", ["np.random.rand", "np.random.default_rng().random"])
def test_so_do_the_copies_in_a_vector_env(open_envs, kind, source):
    first, second = (open_envs({"kind": kind, "source": source}, "vector") for _ in range(2))
    tasks, episodes = shown((first, None), (second, None), (first, [1, 2]), (second, [3, 4]))
    assert (len(tasks), len(episodes)) == (1, 8)
    assert shown((first, [5, 6])) == shown((second, [5, 6]))


def test_modules_and_wrappers_may_draw_too(open_envs):
    hosts = [open_envs({"task": "AT_IMPORT"}, wrapper="Shifted") for _ in range(2)]
    assert len(shown(*((host, None) for host in hosts))[0]) == 1


def test_an_import_in_the_constructor_shifts_no_draw(open_envs, tmp_path):
    code = "import random\nclass Own:\n  def __init__(self): random.Random()\nOwn()"
    (tmp_path / "imported_late.py").write_text(code)
    host = open_envs({"source": "__import__('imported_late') and random.Random().random"})
    assert len(shown((host, None))[0]) == 1


@pytest.mark.parametrize("task", ["0", "random.random()", "np.random.default_rng().random()"])
@pytest.mark.parametrize(
    "source",
    ["random.Random(7).random", "np.random.RandomState(7).rand", "np.random.default_rng(7).random"],
)
def test_a_seed_that_the_constructor_chose_stands(open_envs, source, task):
    host = open_envs({"source": source, "task": task})
    assert shown((host, [1, 2]))[1] == {eval(source)()}


def test_so_does_a_seed_that_the_module_chose(open_envs):
    expected = random.Random(1)
    tasks, episodes = shown((open_envs({"source": "SEEDED.random"}, wrapper="Shifted"), [1, 2]))
    assert len(tasks) == 1 and episodes == set([expected.random() for _ in range(3)][1:])


@pytest.mark.parametrize(
    "source", [*SOURCES[:5], "UNSEEDED.random", "np.random.RandomState(7).rand"]
)
def test_only_a_draw_is_reported(open_envs, source):
    assert not open_envs({"source": source, "task": "0"}).reply.get("drew")
    assert open_envs({"source": source}).reply.get("drew", False) == ("7" not in source)


def test_the_copies_in_a_vector_env_report_their_draws(open_envs):
    for source, drew in ("random.random", True), ("lambda: 0", None):
        host = open_envs({"kind": "SyncVectorEnv", "source": source}, "vector")
        assert host.reply.get("drew") is drew


def test_without_a_task_seed_each_copy_draws_its_own(open_envs):
    assert len(shown((open_envs({}, task_seed=None), None))[0]) == 2


@pytest.mark.parametrize("name", ["uuid.uuid4().hex", "os.urandom(8)", "tempfile.mktemp()"])
def test_unique_names_stay_unique(open_envs, monkeypatch, name):
    tasks = set()
    for _ in range(2):
        monkeypatch.setattr(tempfile, "_name_sequence", None)  # as in a new process
        tasks |= shown((open_envs({"task": f"hash({name})"}, seeds=[1, 2]), None))[0]
    assert len(tasks) == 4


def test_generators_are_random_again_afterwards(open_envs):
    before = np.random.bit_generator.randbits, random.Random.seed, random.seed, os.urandom
    open_envs({})
    assert before == (np.random.bit_generator.randbits, random.Random.seed, random.seed, os.urandom)


def test_a_random_frozen_lake_is_one_map():
    host = Host()
    request = {"protocol": 2, "env": "FrozenLake-v1", "args": {"map_name": None}, "envs": 3}
    host.open(request | {"task_seed": 0})
    assert len({env.unwrapped.desc.tobytes() for env in host._envs}) == 1


def test_a_trace_shows_the_task(open_envs):
    first, second = open_envs({}).trace([5, 6])
    assert first and first[:4] == second[:4]
    first, second = open_envs({"task": "random.SystemRandom().random()"}).trace([5, 6])
    assert first[0] != second[0]
