"""Everything but the training loop, at a usual size and at ten times that, beside a yardstick."""

import contextlib
import dataclasses
import functools
import importlib
import itertools
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bench import ours
from bench.report import Plan, row, table

# A case prepares its input for a size, and returns the call to time.
Case = Callable[[int], Callable[[], object]]

NO_EVALUATION = "--eval-episodes=0"
CONNECT_FOUR = "classic/connect_four-v3"
OBSERVATIONS, ACTIONS, EPISODE = 17, 6, 200  # of the logs
ONLINE = "build ./bench/online"
serial = itertools.count()


@dataclasses.dataclass(frozen=True)
class Feature:
    title: str
    interface: str
    case: Case
    size: int = 0  # 0 for a feature that has no size
    unit: str = ""
    yardstick: tuple[str, Case] | None = None


def fresh() -> str:
    return f"out{next(serial)}"


def run(*words: object) -> str:
    return ours.output(ours.BINARY, *map(str, words), cwd=Path.cwd())


def command(line: str, **inputs: Callable[[int], object]) -> Case:
    """Fills in the size as {n}, a new name as {out}, and each input under its keyword."""

    def prepare(n: int) -> Callable[[], object]:
        made = {key: make(n) for key, make in inputs.items()}
        return lambda: run(*[word.format(n=n, out=fresh(), **made) for word in line.split()])

    return prepare


def call(function: Callable[..., object], *inputs: Callable[[int], object]) -> Case:
    """Calls the function with the size, and then each input."""
    return lambda n: functools.partial(function, n, *[make(n) for make in inputs])


def script(source: str) -> Case:
    return call(lambda _: ours.output(sys.executable, "-c", source, cwd=Path.cwd()))


@functools.cache
def compiled(line: str) -> Path:
    """Runs `go LINE`, which writes a program."""
    *words, package = line.split()
    ours.output("go", *words, "-o", program := Path(fresh()).absolute(), package)
    return program


def go(build: str, *words: str) -> Case:
    def start(n: int, program: Path) -> None:
        ours.output(program, *[word.format(n=n) for word in words])

    return call(start, lambda _: compiled(build))


def module(name: str) -> Any:
    """Imports late, since the package under test and the yardsticks are not typed here."""
    return importlib.import_module(name)


# Inputs


@functools.cache
def train(line: str) -> str:
    run("train", *line.split(), f"--out={(out := fresh())}")
    return out


def trained(line: str) -> Callable[[int], str]:
    return lambda n: train(line.format(n=n))


CARTPOLE = trained("ppo CartPole-v1 --steps=30000")
PENDULUM = trained("ppo Pendulum-v1 --steps=2048")
CHEETAH = trained(f"ppo HalfCheetah-v5 --steps=2048 --envs=1 {NO_EVALUATION}")
PONG = trained(f"dqn PongNoFrameskip-v4 --steps=100 {NO_EVALUATION}")
PLAYER = trained(f"ppo {CONNECT_FOUR} --steps=20000 {NO_EVALUATION}")
WIDE = trained("ppo Pendulum-v1 --steps=64 --envs=1 --set=n_steps=64 --set=net_arch=[{n},512]")
FILL = "--steps={n} --set=buffer_size={n} --set=learning_starts={n} " + NO_EVALUATION


@functools.cache
def log(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(rows)
    return {
        "observations": random.normal(size=(rows, OBSERVATIONS)).astype(np.float32),
        "actions": random.uniform(-1, 1, (rows, ACTIONS)).astype(np.float32),
        "rewards": random.normal(size=rows).astype(np.float32),
        "terminations": np.arange(1, rows + 1) % EPISODE == 0,
        "episode_ids": np.arange(rows) // EPISODE,
    }


@functools.cache
def stored(kind: str, rows: int) -> str:
    path, arrays = f"log{rows}.{kind}", log(rows)
    if kind == "npz":
        np.savez(path, **arrays)
        return path
    columns = {f"obs_{i}": column for i, column in enumerate(arrays["observations"].T)}
    columns |= {f"action_{i}": column for i, column in enumerate(arrays["actions"].T)}
    columns |= {"reward": arrays["rewards"], "terminated": arrays["terminations"]}
    content = module("pyarrow").table(columns | {"episode": arrays["episode_ids"]})
    writer = module(f"pyarrow.{kind}")
    (writer.write_csv if kind == "csv" else writer.write_table)(content, path)
    return path


@functools.cache
def requests(rows: int) -> str:
    """A bandit's table, with times, words and lists."""
    random, pandas, path = np.random.default_rng(rows), module("pandas"), f"requests{rows}.csv"
    columns = {
        "step": pandas.date_range("2026-01-01", periods=rows, freq="s"),
        "obs_0": random.choice(["eu", "us", "asia"], rows),
        "obs_1": random.normal(size=(rows, 4)).round(3).tolist(),
        "action": random.choice(["cheap", "fast"], rows),
        "reward": random.random(rows),
    }
    pandas.DataFrame(columns).to_csv(path, index=False)
    return path


def reading(title: str, data: Callable[[int], str], rows: int, library: str, load: str) -> Feature:
    case = command("train iql --data={data} --steps=256 --out={out}", data=data)

    def yardstick(_: int, path: str) -> object:
        content = getattr(module(library), load)(path)
        return [content[name].max() for name in content] if library == "numpy" else content

    peer = f"`{library}.{load}`", call(yardstick, data)
    return Feature(f"Start IQL on {title}", "command", case, rows, "rows", peer)


@functools.cache
def recording(episodes: int) -> str:
    path = f"{fresh()}.npz"
    run("eval", PENDULUM(0), "--stochastic", f"--episodes={episodes}", f"--record={path}")
    return path


@functools.cache
def run_folders(groups: int, count: int) -> str:
    """Copies one run, with other seeds, settings and returns."""
    source, top = Path(train("ppo CartPole-v1 --steps=200000 --eval-every=20000")), Path(fresh())
    yaml, random = module("yaml"), np.random.default_rng(count)
    config = yaml.safe_load((source / "config.yaml").read_text())
    result = json.loads((source / "result.json").read_text())
    metrics = module("pandas").read_csv(source / "metrics.csv")
    returns = [name for name in metrics if name.endswith("episodic_return")]
    for i in range(count):
        (folder := top / f"run{i}").mkdir(parents=True)
        skill, changes = random.uniform(0.5, 1), {"seed": i, "gamma": 1 - (1 + i % groups) / 1000}
        (folder / "config.yaml").write_text(yaml.safe_dump(config | changes))
        (folder / "result.json").write_text(json.dumps(result | {"eval_return_mean": 500 * skill}))
        scaled = metrics.assign(**{name: metrics[name] * skill for name in returns})
        scaled.to_csv(folder / "metrics.csv", index=False)
    return str(top)


def ten_groups(count: int) -> str:
    return run_folders(10, count)


def five_seeds(count: int) -> str:
    return run_folders(max(count // 5, 1), count)


@functools.cache
def online_run(decisions: int) -> str:
    flags = f"-decisions={decisions}", f"-out={(out := fresh())}"
    ours.output(compiled(ONLINE), "-bandit", *flags, cwd=Path.cwd())
    return out


# Yardsticks


def write_to_disk(_: int, folder: str) -> None:
    content = bytes(Path(folder, "checkpoint.safetensors").stat().st_size)
    with open(fresh(), "wb") as file:
        file.write(content)
        os.fsync(file.fileno())


def read_runs(_: int, top: str) -> None:
    for path in Path(top).glob("*/metrics.csv"):
        module("pandas").read_csv(path)


def step_env(name: str, episodes: int, **arguments: object) -> Iterator[Any]:
    """Yields the env before each random step."""
    with module("gymnasium").make(name, **arguments) as env:
        for seed in range(episodes):
            env.reset(seed=seed)
            while True:
                yield env
                if any(env.step(env.action_space.sample())[2:4]):
                    break


def film(episodes: int) -> None:
    frames = [env.render() for env in step_env("Pendulum-v1", episodes, render_mode="rgb_array")]
    module("imageio.v3").imwrite(f"{fresh()}.gif", frames)


def bare_loop(name: str) -> tuple[str, Case]:
    return "A Gymnasium loop", call(lambda n: sum(1 for _ in step_env(name, n)))


# The survey


def decide(n: int) -> None:
    spaces = module("gymnasium.spaces")
    observations = np.random.default_rng(0).random((n, 8), np.float32)
    box, choice = spaces.Box(0, 1, (8,)), spaces.Discrete(4)
    with module("gymbridge").Learner("dqn", box, choice, out=fresh()) as learner:
        for observation in observations:
            learner.reward(learner.decide(None, observation).id, float(observation[0]))


def api(name: str, *words: object, **keywords: object) -> Any:
    return getattr(module("gymbridge"), name)(*words, progress=False, **keywords)


def start_up() -> Iterator[Feature]:
    first = f"--steps=64 --envs=1 --set=n_steps=64 {NO_EVALUATION} --out={{out}}"
    make = "import gymnasium; gymnasium.make('CartPole-v1').reset()"
    yield Feature("`version`", "command", command("version"))
    yield Feature(
        "Import, and load a policy",
        "Python",
        lambda n: script(f"import gymbridge; gymbridge.Policy.load('{CARTPOLE(n)}')")(n),
        yardstick=("`import numpy`", script("import numpy")),
    )
    yield Feature(
        "A run of one update, native env", "command", command(f"train ppo CartPole-v1 {first}")
    )
    yield Feature(
        "A run of one update, Python env",
        "command",
        command(f"train ppo CartPole-v1 --backend=python {first}"),
        yardstick=("`gymnasium.make`", script(make)),
    )
    yield Feature(
        "The same with the default envs and evaluation",
        "command",
        command("train ppo CartPole-v1 --backend=python --steps=64 --out={out}"),
        yardstick=("`gymnasium.make`", script(make)),
    )
    yield Feature(
        "A run of one update, PyTorch module",
        "command",
        command(f"train ppo CartPole-v1 --network=bench/modules.py:ResidualMLP {first}"),
        yardstick=("Importing the module", script("import bench.modules")),
    )
    yield Feature("`check`, Python env", "command", command("check CartPole-v1 --backend=python"))

    def rows(n: int, callback: object = None) -> None:
        settings = {"envs": 1, "n_steps": 64, "n_epochs": 1, "eval_episodes": 0, "log_every": 64}
        api("train", "ppo", "CartPole-v1", steps=64 * n, out=fresh(), callback=callback, **settings)

    yield Feature("A run of one update, native env", "Python", call(lambda _: rows(1)))
    yield Feature(
        "`train` with a callback",
        "Python",
        call(lambda n: rows(n, lambda _: True)),
        200,
        "rows",
        ("No callback", call(rows)),
    )


def training() -> Iterator[Feature]:
    for title, line, steps in [
        ("Dict observations", "ppo BitFlipping-v0", 10_000),
        ("Dict observations with hindsight", "dqn BitFlipping-v0 --set=her=true", 2_000),
        ("Dict observations, Python env", "ppo bench/reach.py:Reach", 4_000),
        ("Masks, Python env", "ppo Taxi-v4", 4_000),
        ("Recurrent memory", "ppo CartPole-v1 --set=recurrent=lstm", 2_000),
        ("A frame stack", "ppo CartPole-v1 --frame-stack=4", 10_000),
        ("Sets of entities", "ppo bench/targets.py:Targets --set=entities=[observation]", 2_000),
        ("Self-play", f"ppo {CONNECT_FOUR}", 10_000),
    ]:
        case = command(f"train {line} --steps={{n}} {NO_EVALUATION} --out={{out}}")
        yield Feature(title, "command", case, steps, "steps")


def evaluation() -> Iterator[Feature]:
    play = "eval {policy} --episodes={n}"
    yield Feature("`eval`, native env", "command", command(play, policy=PENDULUM), 1000, "episodes")
    yield Feature(
        "`evaluate`, native env",
        "Python",
        call(lambda n, policy: api("evaluate", policy, episodes=n), PENDULUM),
        1000,
        "episodes",
    )
    yield Feature(
        "`eval`, HalfCheetah-v5",
        "command",
        command(play, policy=CHEETAH),
        3,
        "episodes",
        bare_loop("HalfCheetah-v5"),
    )
    for opponent, games in ("random", 2000), ("four-ply", 100):
        case = command(f"{play} --opponent={opponent}", policy=PLAYER)
        yield Feature(f"Connect Four against `{opponent}`", "command", case, games, "games")
    case = command(play + " --video={out}.gif", policy=PENDULUM)
    peer = "imageio, for one episode", call(lambda _: film(1))
    yield Feature("A GIF of Pendulum-v1", "command", case, 1, "episodes", peer)
    case = command(play + " --video={out}.mp4", policy=PENDULUM)
    yield Feature("An MP4 of Pendulum-v1", "command", case, 1, "episodes")
    case = command("card {policy} --video=none --episodes={n} --out={out}", policy=CARTPOLE)
    yield Feature("`card`", "command", case, 100, "episodes")


def files() -> Iterator[Feature]:
    full = trained(f"sac Pendulum-v1 {FILL}")

    def copy(n: int) -> str:
        return str(shutil.copytree(full(n), fresh()))

    yield Feature(
        "Fill a replay, and save it",
        "command",
        command(f"train sac Pendulum-v1 {FILL} --out={{out}}"),
        200_000,
        "steps",
        ("Writing its bytes", call(write_to_disk, full)),
    )
    yield Feature(
        "Resume that replay, and save it",
        "command",
        command("resume {copy} --steps={more}", copy=copy, more=lambda n: n + 1),
        200_000,
        "steps",
        ("Writing its bytes", call(write_to_disk, full)),
    )
    for kind in "onnx", "c":
        case = command(f"export {{policy}} --{kind}={{out}}.{kind}", policy=WIDE)
        yield Feature(f"`export --{kind}`, width × 512", "command", case, 200, "wide")
    yield Feature(
        "`eval --record`",
        "command",
        command("eval {policy} --episodes={n} --record={out}.npz", policy=PENDULUM),
        1000,
        "episodes",
        ("`eval`", command("eval {policy} --episodes={n}", policy=PENDULUM)),
    )
    npz, csv, parquet = (functools.partial(stored, kind) for kind in ("npz", "csv", "parquet"))
    yield reading("an .npz of 26 columns", npz, 100_000, "numpy", "load")
    yield reading("that as CSV", csv, 50_000, "pandas", "read_csv")
    yield reading("that as Parquet", parquet, 50_000, "pandas", "read_parquet")
    yield reading("a CSV with words and lists", requests, 50_000, "pandas", "read_csv")
    case = command("train iql --data={data} --steps=256 --out={out}", data=online_run)
    yield Feature("Start IQL on an online run's log", "command", case, 100_000, "rows")
    case = command("imitate --data={data} --steps=256 --out={out}", data=npz)
    yield Feature("Start `imitate`", "command", case, 100_000, "rows")
    case = command("estimate {policy} --data={data}", policy=PENDULUM, data=recording)
    yield Feature("`estimate`, Pendulum-v1", "command", case, 25, "episodes")


def live() -> Iterator[Feature]:
    yield Feature("`Learner`: decide and reward", "Python", call(decide), 3_000, "decisions")
    case = go(ONLINE, "-decisions={n}")
    yield Feature("`online`: decide and reward", "Go", case, 100_000, "decisions")
    case = go("test -c ./dataset", "-test.run=^$", "-test.bench=Writer", "-test.benchtime={n}x")
    yield Feature("`dataset.Writer`", "Go", case, 100_000, "rows")


def studies() -> Iterator[Feature]:
    for title, flags, runs in [
        ("ten groups", "", ten_groups),
        ("groups of five", "", five_seeds),
        ("ten groups, with charts", "--out={out}", ten_groups),
    ]:
        case, peer = command(f"compare {{runs}} {flags}", runs=runs), call(read_runs, runs)
        yield Feature(
            f"`compare`, {title}", "command", case, 100, "runs", ("Reading by pandas", peer)
        )
    case = call(lambda _, runs: module("gymbridge").compare(runs), ten_groups)
    yield Feature("`compare`, ten groups", "Python", case, 100, "runs")
    short = "--algos=ppo --env-ids=CartPole-v1 --steps=64 --envs=1 --set=n_steps=64 --seeds=1-{n}"
    yield Feature(
        "`sweep` of tiny runs", "command", command(f"sweep {short} --out={{out}}"), 10, "runs"
    )
    case = command(f"sweep {short} --backend=python --out={{out}}")
    yield Feature("The same on a Python env", "command", case, 1, "runs")
    case = command("tune ppo CartPole-v1 --steps=2048 --trials={n} --out={out}")
    yield Feature("`tune` with tiny trials", "command", case, 5, "trials")


def survey() -> list[Feature]:
    return [f for part in (start_up, training, evaluation, files, live, studies) for f in part()]


def cpu_seconds() -> float:
    """The time that this process and its finished descendants have computed."""
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in used)


def measure(case: Case, size: int, repeats: int) -> str:
    """Returns the best time and its CPU time. It stops repeating once a second has passed."""
    times: list[tuple[float, float]] = []
    while len(times) < repeats and sum(wall for wall, _ in times) < 1:
        work = case(size)
        wall, cpu = time.perf_counter(), cpu_seconds()
        work()
        times.append((time.perf_counter() - wall, cpu_seconds() - cpu))
    return "{:.2f} ({:.2f})".format(*min(times))


def report(feature: Feature, plan: Plan) -> None:
    usual = max(round(feature.size * plan.scale), 1)
    sizes = [usual, 10 * usual] if feature.size else [0]
    times = [measure(feature.case, size, plan.repeats) for size in sizes]
    cells = [f"{usual:,} {feature.unit}", *times] if feature.size else ["", *times, ""]
    if feature.yardstick and not plan.ours_only:
        name, case = feature.yardstick
        cells += [name, measure(case, sizes[-1], plan.repeats)]
    row(feature.title, feature.interface, *[*cells, "", ""][:5])


@contextlib.contextmanager
def scratch_folder() -> Iterator[None]:
    """Works in an empty folder, with this checkout's package and command."""
    package, before = str(ours.ROOT / "py"), Path.cwd()
    variables = mock.patch.dict(os.environ, GYMBRIDGE_BIN=str(ours.BINARY), PYTHONPATH=package)
    sys.path.insert(0, package)
    with variables, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("bench").symlink_to(ours.ROOT / "bench")
        try:
            yield
        finally:
            os.chdir(before)


def features(plan: Plan) -> None:
    """Start-up, evaluation, files, studies and more, at a usual size and ten times that"""
    table(
        "Features, in seconds (in brackets, CPU seconds)",
        *["Feature", "Interface", "Usual size", "Time", "Ten times the size"],
        *["Yardstick", "Its time at the larger size"],
    )
    with scratch_folder():
        for feature in survey():
            report(feature, plan)
