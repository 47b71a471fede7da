"""Times single calls of the Python package, each beside its peer."""

import functools
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from bench import ours
from bench.report import Plan, median, ratio, row, table
from bench.workloads import CARTPOLE, PONG

Call = Callable[[], object]


def calls(plan: Plan) -> None:
    """make, make_vec and predict from Python, beside Gymnasium and Stable-Baselines3"""
    os.environ.update(ours.environment(""), GYMBRIDGE_BIN=str(ours.BINARY))
    sys.path.insert(0, str(ours.ROOT / "py"))
    table("Calls from Python", "Call", "µs", "Peer", "Its µs", "Ratio")
    for title, our_call, peer, their_call in pairs():
        for call in our_call, their_call:
            microseconds(call, max(1, plan.seconds / 4))  # a warm-up
        stretch = functools.partial(microseconds, seconds=plan.seconds / 8)
        rounds = [(stretch(our_call), stretch(their_call)) for _ in range(plan.repeats)]
        mine, theirs = zip(*rounds, strict=True)
        speedup = f"{ratio(theirs, mine):.2f}×"
        row(title, median(mine, ",.1f"), peer, median(theirs, ",.1f"), speedup)


def pairs() -> Iterator[tuple[str, Call, str, Call]]:
    """Yields a title, our call, and the peer's name and call."""
    import gymbridge

    with gymbridge.make(CARTPOLE) as env:
        yield "make, a step", stepper(env), "Gymnasium", stepper(gymnasium.make(CARTPOLE))
    for count in 8, 1024, 16_384:
        vector = gymbridge.make_vec(CARTPOLE, count)
        peer = gymnasium.make_vec(CARTPOLE, count, "vector_entry_point")
        title = f"make_vec, a step of {count:,} envs"
        yield title, vector_stepper(vector), "Gymnasium", vector_stepper(peer)
        vector.close()
    for title, name in ("64-64", CARTPOLE), ("an Atari frame", PONG):
        our_call, their_call = predictors(name)
        yield f"predict, {title}", our_call, "SB3", their_call


def microseconds(call: Call, seconds: float) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        for _ in range(10):
            call()
        count += 10
    return 1e6 * elapsed / count


def random_actions(*shape: int) -> Iterator[Any]:
    return itertools.cycle(np.random.default_rng(1).integers(2, size=(499, *shape)))


def stepper(env: gymnasium.Env[Any, Any]) -> Call:
    """Returns a call that takes a random step, and resets at the end of an episode."""
    actions = random_actions()
    env.reset(seed=1)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(next(actions))
        if terminated or truncated:
            env.reset()

    return step


def vector_stepper(vector: gymnasium.vector.VectorEnv[Any, Any, Any]) -> Call:
    actions = random_actions(vector.num_envs)
    vector.reset(seed=1)
    return lambda: vector.step(next(actions))


def predictors(name: str) -> tuple[Call, Call]:
    """Returns our call and SB3's, for new PPO policies and the observations of random play."""
    import ale_py
    from stable_baselines3 import PPO

    import gymbridge

    gymnasium.register_envs(ale_py)
    env = gymnasium.make(name)
    if name == PONG:
        env = gymnasium.wrappers.AtariPreprocessing(env)
        env = gymnasium.wrappers.FrameStackObservation(env, 4)
    env.action_space.seed(1)
    seen = [env.reset(seed=1)[0]]
    while len(seen) < 200:
        observation, _, terminated, _, _ = env.step(env.action_space.sample())
        seen.append(env.reset()[0] if terminated else observation)
    observations = itertools.cycle(seen)
    with tempfile.TemporaryDirectory() as folder:
        settings = "--preset=reference", "--steps=1", "--eval-episodes=0", "--set=n_steps=64"
        ours.output(ours.BINARY, "train", "ppo", name, *settings, "--out", folder)
        policy = gymbridge.Policy.load(folder)
    model = PPO("CnnPolicy" if name == PONG else "MlpPolicy", env, n_steps=64, device="cpu", seed=1)
    return (
        lambda: policy.predict(next(observations)),
        lambda: model.predict(next(observations), deterministic=True),
    )
