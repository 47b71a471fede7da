"""Atari games, against Gymnasium's own wrappers and the bare emulator."""

import dataclasses

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import gymbridge
from gymbridge._worker.loader import Source
from gymbridge._worker.protocol import BridgeError
from gymbridge._worker.request import Open

pytestmark = pytest.mark.skipif(
    gymnasium.__version__ == "1.0.0", reason="ale-py has no games under Gymnasium 1.0"
)


def source_of(name, args):
    return Source(Open.parse({"protocol": 2, "env": name, "args": args, "envs": 1}))


def play(env, steps, seed=0):
    actions = np.random.default_rng(seed).integers(env.action_space.n, size=steps)
    for action in actions:
        yield (step := env.step(action))
        if step[2] or step[3]:
            return


@pytest.mark.parametrize(
    ("game", "skip", "size"),
    [("PongNoFrameskip-v4", 4, 84), ("ALE/SpaceInvaders-v5", 3, 42), ("ALE/Breakout-v5", 1, 84)],
)
def test_frames_are_those_of_gymnasiums_wrappers(game, skip, size):
    ours = gymbridge.make_atari(game, fire_reset=False, frame_skip=skip, screen_size=size)
    theirs = wrappers.AtariPreprocessing(
        gymnasium.make(game, frameskip=1), frame_skip=skip, screen_size=size
    )
    theirs = wrappers.FrameStackObservation(theirs, 4)
    assert ours.observation_space == theirs.observation_space
    pairs = [(ours.reset(seed=3), theirs.reset(seed=3))]
    pairs += zip(play(ours, 200), play(theirs, 200), strict=True)
    for (got, *rest, info), (want, *wanted, their_info) in pairs:
        # OpenCV rounds its sums differently.
        assert np.abs(got.astype(int) - want).max() <= 1
        assert (got != want).mean() < 0.02
        assert (rest, info["lives"]) == (wanted, their_info["lives"])


def test_a_game_is_whole_with_its_raw_score():
    env = gymbridge.make_atari("SpaceInvadersNoFrameskip-v4")
    last, _ = env.reset(seed=0)
    steps = list(play(env, 5000))
    assert steps[-1][2]
    assert [lives for lives in (3, 2, 1) if any(s[4]["lives"] == lives for s in steps)] == [3, 2, 1]
    # The game keeps its own score, in decimal digits.
    ram = env.unwrapped.ale.getRAM()
    assert sum(s[1] for s in steps) == int(f"{ram[0x66]:x}{ram[0x68]:02x}") > 0
    for stack, *_ in steps:  # what lets a replay store one frame a step
        assert (stack[:-1] == last[1:]).all()
        last = stack


@pytest.mark.parametrize("fire", [True, False])
def test_fire_starts_every_life(fire):
    env = gymbridge.make_atari("BreakoutNoFrameskip-v4", fire_reset=fire, max_episode_steps=300)
    env.reset(seed=0)
    terminated = truncated = False
    while not (terminated or truncated):
        _, _, terminated, truncated, info = env.step(0)
    assert (terminated, info["lives"]) == ((True, 0) if fire else (False, 5))


def test_the_step_limit_counts_steps_not_frames():
    loaded = source_of("ALE/Pong-v5", {"max_episode_steps": 50}).make(0)
    loaded.env.reset(seed=0)
    assert (loaded.cutoff, loaded.max_steps, len(list(play(loaded.env, 60)))) == (50, 50, 60)


def test_the_emulators_frame_limit_truncates():
    env = gymbridge.make_atari("ALE/Pong-v5", max_num_frames_per_episode=102, noop_max=0)
    env.reset(seed=0)
    steps = list(play(env, 100))
    assert (len(steps), *steps[-1][2:4]) == (25, False, True)


@pytest.mark.parametrize(
    ("args", "shape"), [({"preprocess": False}, (210, 160, 3)), ({"obs_type": "ram"}, (128,))]
)
def test_preprocessing_can_be_off(args, shape):
    source = source_of("ALE/Pong-v5", args)
    assert (source.atari, source.make(0).env.observation_space.shape) == (None, shape)


def register(monkeypatch, **kwargs):
    """Register Pong with other arguments, as ale-py 0.10 does for ALE/Pong-ram-v5."""
    pong = gymnasium.spec(source_of("ALE/Pong-v5", {}).id)
    spec = dataclasses.replace(pong, id="ALE/Own-v5", kwargs=pong.kwargs | kwargs)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return spec.id


@pytest.mark.parametrize(
    ("args", "shape", "warns"),
    [
        ({}, (128,), False),
        ({"obs_type": "grayscale"}, (4, 84, 84), False),
        ({"preprocess": True}, (4, 84, 84), True),
        ({"frame_stack": 2}, (2, 84, 84), True),
    ],
)
def test_an_id_of_ram_gives_ram_unless_told_otherwise(args, shape, warns, monkeypatch, capsys):
    name = register(monkeypatch, obs_type="ram")
    for env in source_of(name, args).make(0).env, gymbridge.make_atari(name, **args):
        assert env.reset(seed=0)[0].shape == shape
    assert ("has obs_type=ram" in capsys.readouterr().err) == warns


def test_an_id_of_continuous_actions_keeps_them(monkeypatch):
    env = source_of(register(monkeypatch, continuous=True), {}).make(0).env
    assert env.action_space.shape == (3,)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"frame_skip": 0}, "frame_skip is 0; give a whole number from 1 to 100"),
        ({"screen_size": "big"}, "screen_size is 'big'"),
        ({"fire_reset": "no"}, "give true or false"),
        ({"frameskip": 4}, "use frame_skip, or add preprocess=false"),
        ({"obs_type": "rgb"}, "add preprocess=false"),
        ({"preprocess": False, "noop_max": 1}, "noop_max is part of the preprocessing"),
        ({"frame_stak": 2}, "did you mean frame_stack"),
    ],
)
def test_bad_settings_are_refused(args, message):
    with pytest.raises(BridgeError, match=message):
        source_of("ALE/Pong-v5", args).make(0)


def test_a_trained_policy_carries_its_recipe(tmp_path):
    settings = {"learning_starts": 20, "batch_size": 2, "init": "uniform", "eval_episodes": 0}
    policy = gymbridge.train(
        "c51",
        "ALE/Pong-v5",
        steps=40,
        env_args={"frame_stack": 2},
        out=tmp_path / "run",
        **settings,
    )
    assert (policy.atari["frame_stack"], policy.atari["frame_skip"]) == (2, 4)
    env = gymbridge.make_atari(policy.env_id, **(policy.env_args | policy.atari))
    action, _ = policy.predict(env.reset(seed=0)[0], deterministic=True)
    assert env.action_space.contains(action)
