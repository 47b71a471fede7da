"""PettingZoo's envs, as only the calling Python has them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from train_support import QUICK, elsewhere, run_cell  # noqa: F401

import gymbridge
from gymbridge.wrappers import ShrinkImages

pettingzoo = pytest.importorskip("pettingzoo")

GAMES = Path(__file__).parents[2] / "bridge" / "testdata" / "games.py"


def test_an_id_that_the_program_registered_trains_with_its_own_arguments(monkeypatch):
    # With no file behind it, the class is as it is in a notebook.
    nim = run_cell(GAMES.read_text())["Nim"]
    spec = pettingzoo.EnvSpec("mine/nim-v0", nim, {"fault": "vanish"})
    monkeypatch.setitem(pettingzoo.aec_registry, spec.id, spec)
    with pytest.raises(gymbridge.BridgeError, match="without a last turn"):
        gymbridge.train("ppo", "mine/nim-v0", **QUICK)
    policy = gymbridge.train("ppo", "mine/nim-v0", env_args={"fault": ""}, **QUICK)
    assert policy.predict(1, agent="left", action_masks=[True, False])[0] == 1


def test_a_gymnasium_client_refuses_a_game():
    worker = [sys.executable, str(Path(gymbridge.__file__).parent / "_worker" / "boot.py")]
    with pytest.raises(gymbridge.BridgeError, match="is a game with several agents"):
        gymbridge.make(f"{GAMES}:Nim", command=worker)
    with pytest.raises(gymbridge.BridgeError, match="is a game with several agents"):
        gymbridge.make("pettingzoo.classic.tictactoe_v3:env")


def test_a_gymnasium_env_does_not_import_pettingzoo():
    check = """
import sys
from gymbridge._worker.host import Host
Host().open({"protocol": 2, "env": "CartPole-v1", "envs": 1, "games": True})
sys.exit("pettingzoo" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("turns", [False, True])
def test_shrink_images_keeps_a_game_a_game(turns):
    class Camera(run_cell(GAMES.read_text())["Relay"]):
        def observation_space(self, agent):
            return spaces.Box(0, 9, (4, 8, 1), np.uint8)

    env = ShrinkImages(pettingzoo.utils.parallel_to_aec(Camera()) if turns else Camera(), size=4)
    first = env.reset()
    if turns:
        first = env.last()[0]
        env.step(1)
        env.step(1)
        second = env.last()[0]
    else:
        first, second = first[0]["coach"], env.step({"coach": 1, "runner": 1})[0]["coach"]
    assert isinstance(env, pettingzoo.AECEnv if turns else pettingzoo.ParallelEnv)
    assert env.observation_space("coach").shape == (2, 4, 1)
    assert [first.tolist(), second.tolist()] == [[[[t]] * 4] * 2 for t in (0, 1)]
