import dataclasses
import re
from pathlib import Path
from typing import Any

import pytest

from bench import machine
from bench.suite import results, table
from bench.suite.__main__ import ROOT, parse, pending
from bench.suite.results import Job, Row
from bench.suite.tasks import TASKS


def rows(learner: str, *scores: float, seed: int = 100, late: float = 0) -> list[Row]:
    """The rows of one job on forex, with a score for each mark."""
    return [
        Row(
            "forex",
            learner,
            seed,
            180,
            allowed,
            allowed + late,
            allowed,
            1,
            score,
            "ppo",
            "1",
            machine.cpu_name(),
        )
        for allowed, score in zip((180, 540), scores, strict=False)
    ]


@pytest.mark.parametrize(
    ("ours", "theirs", "random", "expected"),
    [
        ([106], [100], 0, "ahead"),
        ([104], [100], 0, "level"),
        ([96], [100], 0, "level"),
        ([94], [100], 0, "behind"),
        ([-94], [-100], -1000, "ahead"),
        ([94], [100], -50_000, "behind"),  # Bad random play does not widen the margin.
        ([98], [100], 80, "behind"),  # A reward for staying alive does not either.
        ([60, 110, 160], [100, 100, 100], 0, "level"),  # The lead is within the noise.
        ([0, 110, 110], [100, 100, 100], 0, "behind"),  # A failed seed is no excuse.
    ],
)
def test_verdict(ours: list[float], theirs: list[float], random: float, expected: str) -> None:
    assert table.verdict(ours, theirs, random) == expected


def test_table_compares_with_the_better_peer_at_each_time(
    capsys: pytest.CaptureFixture[str],
) -> None:
    found = rows("random", 0) + rows("sb3-ppo", 40, 45) + rows("sb3-dqn", 10, 90)
    found += rows("gymbridge", 50, late=30) + rows("gymbridge td7", 1)
    found += rows("gymbridge", 1, seed=101)
    table.show(found, [TASKS["forex"]], "gymbridge", [100], 180)
    text = capsys.readouterr().out
    assert re.findall(r"\| (ahead|level|behind)", text) == ["ahead", "behind"]
    assert "level on 1 in equal time, and ahead on 0" in text
    assert re.findall(r"^- (.*)", text, re.M) == [
        "gymbridge on forex, seed 100, took 210 s, and was allowed 180 s.",
        "gymbridge on forex, seed 100, had its core for only 180 of 210 s.",
    ]

    table.show(found, [TASKS["forex"]], "gymbridge", [100, 101], 180)
    text = capsys.readouterr().out
    assert not re.findall(r"\| (ahead|level|behind)", text)
    assert "no verdict: 1" in text


def changed(found: list[Row], **values: Any) -> list[Row]:
    return [dataclasses.replace(row, **values) for row in found]


def test_a_verdict_needs_runs_of_one_cpu_model(capsys: pytest.CaptureFixture[str]) -> None:
    peers = rows("sb3-ppo", 40, 45) + rows("sb3-dqn", 10, 20)
    found = rows("random", 0) + peers + changed(rows("gymbridge", 50), cpu="a, b")
    table.show(found, [TASKS["forex"]], "gymbridge", [100], 180)
    assert not re.findall(r"\| (ahead|level|behind)", capsys.readouterr().out)

    found += changed(peers, cpu="a, b", score=60)
    table.show(found, [TASKS["forex"]], "gymbridge", [100], 180)
    own, other = capsys.readouterr().out.split("on a, b\n")
    assert "no verdict: 1" in own
    assert re.findall(r"\| (ahead|level|behind)", other) == ["behind", "behind"]


def test_a_peer_that_gets_worse_keeps_its_best_score(capsys: pytest.CaptureFixture[str]) -> None:
    found = rows("random", 0) + rows("sb3-ppo", 40, 45) + rows("sb3-dqn", 90, 10)
    table.show(found + rows("gymbridge", 50), [TASKS["forex"]], "gymbridge", [100], 180)
    assert re.findall(r"\| (ahead|level|behind)", capsys.readouterr().out) == ["behind", "behind"]


def test_table_tells_of_mixed_commits(capsys: pytest.CaptureFixture[str]) -> None:
    found = rows("gymbridge", 50) + changed(rows("gymbridge", 50, seed=101), version="2")
    table.show(found, [TASKS["forex"]], "gymbridge", [100, 101], 180)
    assert "from different commits: 1, 2." in capsys.readouterr().out


def test_only_missing_jobs_run(tmp_path: Path) -> None:
    path = tmp_path / "results.csv"
    finished = [rows("sb3-ppo", 1, 2), rows("gymbridge", 3)]
    finished += [changed(job, cpu="a, b") for job in (rows("random", 0), rows("sb3-dqn", 1, 2))]
    for job in finished:
        results.append(path, job)
    assert results.read(path) == [row for job in finished for row in job]

    def learners(*words: str) -> list[str]:
        common = ["tuning", "--tasks", "forex", "--seeds", "100", "--csv", str(path)]
        return [job.learner for job in pending(parse([*common, *words]))]

    assert learners() == ["sb3-dqn"]
    assert learners("--no-peers", "--label", "new", "--", "dqn") == ["gymbridge dqn (new)"]
    assert len(learners("--seconds", "5")) == 4
    jobs = pending(parse(["reported", "--csv", str(path)]))
    assert len(jobs) == 7 * 3 * 4 and Job("heavy-ant", "sb3-sac", 3, 180) in jobs


@pytest.mark.parametrize(
    "words",
    ["reported -- td7", "reported --seeds 100", "tuning --seeds 1", "tuning --tasks stocks"],
)
def test_the_halves_stay_apart(words: str) -> None:
    with pytest.raises(SystemExit):
        parse(words.split())


def test_no_preset_has_an_entry_for_a_task() -> None:
    def family(name: str) -> str:
        return re.sub(r"^.*:|\+.*|-v\d+$|[-_]", "", name.strip()).lower()

    entries = {
        family(name)
        for path in (ROOT / "internal/runs/catalog/presets").glob("*.yaml")
        for section in re.findall(r"^(\w.*):", path.read_text(encoding="utf-8"), re.M)
        for name in section.split(",")
    }
    assert "general" in entries
    assert not entries & {family(task.env) for task in TASKS.values()}
