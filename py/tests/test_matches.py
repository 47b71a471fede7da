"""Opponents that are given to gymbridge.train and gymbridge.evaluate."""

import shutil

from train_support import elsewhere  # noqa: F401

import gymbridge


def test_a_function_is_an_opponent_that_moves_with_its_run(tmp_path):
    order = [4, 0, 2, 6, 8, 1, 3, 5, 7]

    def bot(observation, action_mask):
        return next(cell for cell in order if action_mask[cell])

    game, quick = "classic/tictactoe-v3", {"envs": 4, "n_steps": 16, "progress": False}
    first = gymbridge.train("ppo", game, steps=128, eval_opponent=bot, out="first", **quick)
    assert first.results["eval_match"]["opponent"].endswith(":bot")

    shutil.move("first", "moved")
    events = []
    policy = gymbridge.resume("moved", steps=512, callback=events.append, progress=False)
    evaluation = events[-1].evaluation
    assert evaluation.rating == policy.results["eval_rating"]
    assert [match.opponent.split()[0] for match in evaluation.other_matches] == ["random", "step"]

    games = evaluation.episodes
    again = gymbridge.evaluate(policy, opponent=bot, episodes=games, progress=False)
    assert again.returns == evaluation.returns
    mirror = gymbridge.evaluate(policy, opponent=policy, progress=False).match
    assert (mirror.score, mirror.seats[0].wins) == (0.5, mirror.seats[1].losses)
