"""The commands train, resume, eval, sweep, tune and compare, as functions."""

from __future__ import annotations

import datetime
import inspect
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .._policy import Policy
from .._worker.protocol import BridgeError
from . import process
from .arguments import PathLike, Settings, check_eval_keys, flags, path, several, whole, written
from .factory import Factory, Files
from .process import Callback
from .results import Comparison, Evaluation, Measure, Study, Sweep, decode

Runs = PathLike | Policy | Sweep
Time = str | float | datetime.timedelta

# Calling a function of these kinds does not run its body.
_LAZY_FUNCTIONS = (
    inspect.iscoroutinefunction,
    inspect.isasyncgenfunction,
    inspect.isgeneratorfunction,
)


def train(
    algo: str | Factory | None = None,
    env: str | Factory | None = None,
    *,
    data: PathLike | None = None,
    steps: float | None = None,
    time: Time | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callback | None = None,
    track: str | Sequence[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Policy:
    """Train a Go learner and return its policy.

    `env` is a Gymnasium id, "module:Id", "file.py:Class", or a class or function that returns a
    new env. A `config` file may name it and `algo` instead. `out` is the run folder: by default, a
    new one under runs/. `settings` are those of `gymbridge list ALGO`, such as learning_rate=1e-3
    or env_args={"g": 9.81}. `track` is "wandb", "mlflow" or a list of them.

    Without `algo`, as in train(env="Hopper-v5") or train("Hopper-v5"), gymbridge chooses the
    learner and its settings. It then returns the policy with the best evaluation, whose
    results["eval_return_mean"] is its score on fresh episodes. docs/automatic.md has the rules.

    `time` is a budget in place of `steps`, evaluations included: "10m", seconds, or a timedelta.

    "iql" and "bc" learn from `data` alone, which sets `demos`, and need no env. For a table, the
    setting `columns` gives the roles, as in {"observation": ["load", "queue"], "action": "server"}.

    The setting `network` takes a function from the observation space to a torch.nn.Module, and
    `aux_loss` one that makes a loss to train it with. docs/networks.md describes both.

    `callback` gets an Event for each row of metrics, and training waits for it. If it returns
    False, the run stops at that step, and `resume` can continue it. It may also return True or
    None; any other value raises TypeError.

    A failure raises BridgeError. The callback's exception, or a KeyboardInterrupt, goes on its way
    once the run is saved.
    """
    seed = whole(seed, "seed")
    if data is not None and settings.setdefault("demos", data) != data:
        raise TypeError("data and demos are the same setting; give one")
    files = Files(out or "runs/envs", shared=not out)
    call = Settings(files, settings, steps=steps, time=time, seed=seed)
    if env is None and algo is not None and not _may_name_learner(algo):
        algo, env = None, algo
    if not isinstance(algo, str | None):
        raise TypeError(f"algo is {algo!r}; give a learner's name, such as 'ppo', or leave it out")
    name = call.env(env)
    args = flags(out=path(out), config=path(config))
    if algo is not None:
        args += ["--", algo] if name is None else ["--", algo, name]
    elif name is not None:
        args.append(f"--set=env={name}")
    return _learn("train", call, args, callback, track, progress, seed)


def _may_name_learner(name: object) -> bool:
    """Report whether a lone argument is a plain word, which the command then looks up."""
    return isinstance(name, str) and name.isidentifier()


def resume(
    run: PathLike | Policy,
    *,
    steps: float | None = None,
    time: Time | None = None,
    env: str | Factory | None = None,
    callback: Callback | None = None,
    track: str | Sequence[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Policy:
    """Continue a run from its checkpoint, and return its policy.

    `steps` or `time` is the new total. Pass `env` only if the env's code has moved or changed; it
    must have the same name. The rest is as for `train`.
    """
    folder = _folder(run)
    call = Settings(Files(folder), settings, steps=steps, time=time)
    if name := call.env_of(folder, env):
        call.values["env"] = name
    return _learn("resume", call, ["--", folder], callback, track, progress, None)


def _learn(
    command: str,
    call: Settings,
    args: list[str],
    callback: Callback | None,
    track: str | Sequence[str] | None,
    progress: bool,
    seed: int | None,
) -> Policy:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is a {type(callback).__name__}; give a function of one event")
    if callback is not None and any(
        is_lazy(function)
        for function in (callback, type(callback).__call__)
        for is_lazy in _LAZY_FUNCTIONS
    ):
        raise TypeError("callback is async or a generator, so it would never run; use a plain def")
    stream = "--events" if callback is None else "--await"
    args = [command, stream, *flags(track=several(track)), *call.set_flags(), *args]
    with call.files.written():
        results = process.run(args, progress, callback)
    policy = Policy.load(results["run"], seed=seed)
    policy.results = results
    return policy


def evaluate(
    policy: Policy | PathLike,
    env: str | Factory | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    best: bool = False,
    stochastic: bool = False,
    video: PathLike | None = None,
    fps: int | None = None,
    record: PathLike | None = None,
    opponent: Policy | PathLike | Factory | None = None,
    progress: bool = True,
    **settings: Any,
) -> Evaluation:
    """Play a Policy, a run folder or a policy file, as it now is on disk.

    For a run, the env, the seed and the episodes default to those of its own evaluation. `video`
    is a .gif or .mp4 file to film in, and `record` an .npz to store the episodes in. `settings`
    are env_args, wrappers, and the others that `gymbridge eval` has a flag for.

    In a game, an `opponent` makes it a match from every seat. That is "random", a Policy, a run
    folder, a policy file, or a function from an observation to an action.
    """
    check_eval_keys(settings)
    if not isinstance(policy, Policy):
        target = os.path.expanduser(policy)
    elif policy.run is None:
        target = str(policy.path)
    else:
        target, best = str(policy.run), best or policy.path.name == "best.safetensors"
    with tempfile.TemporaryDirectory() as folder:
        call = Settings(Files(folder), settings)
        args = flags(env=call.env_of(target, env), episodes=episodes, seed=seed, fps=fps)
        args += flags(best=bool(best), stochastic=bool(stochastic), video=path(video))
        args += flags(record=path(record), opponent=call.opponent(opponent) or None)
        with call.files.written():
            report = process.run(
                ["eval", "--json", *args, *call.eval_flags(), "--", target], progress
            )
    return decode(Evaluation, report)


def sweep(
    algos: str | Iterable[str] | None = None,
    env_ids: str | Factory | Iterable[str | Factory] | None = None,
    *,
    seeds: int | str | Iterable[int] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    steps: float | None = None,
    time: Time | None = None,
    out: PathLike = "runs/sweep",
    jobs: int | None = None,
    ray: str | None = None,
    config: PathLike | None = None,
    track: str | Sequence[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """Train every learner on every env, at every point of the grid, with every seed.

    `grid` gives the values to try, as in {"gamma": [0.9, 0.99], "env_args.g": [9.81, 1.62]}.
    `seeds` are 1 to 5 by default, and seeds=3 is seed 3 alone. `track` is as for `train`. The same
    call again skips what is finished and resumes the rest.

    A run that fails has the status "failed" and gives a warning. If all fail, this raises
    BridgeError.
    """
    if "callback" in settings:
        raise TypeError("a sweep has no callback option; call train in a loop to watch each run")
    call = Settings(Files(out), settings, steps=steps, time=time)
    args = flags(out=path(out), jobs=jobs, ray=ray, config=path(config), track=several(track))
    for key, values in (grid or {}).items():
        args += flags(grid=[f"{key}={choice}" for choice in _choices(call, key, values) or [""]])
    args += flags(algos=several(algos), env_ids=[call.env(e) for e in several(env_ids) or [None]])
    args += flags(seeds=_seeds(seeds))
    with call.files.written():
        report = process.run(["sweep", "--json", *args, *call.set_flags()], progress)
    done = decode(Sweep, report)
    if all(run.status == "failed" for run in done.runs):
        raise BridgeError("stopped", report["error"])
    if "error" in report:
        warnings.warn(report["error"], RuntimeWarning, stacklevel=2)
    return done


def _choices(call: Settings, key: str, values: Any) -> list[str]:
    choices = values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else values
    return [written(call.prepare(key, value), key) for value in several(choices)]


def _seeds(seeds: int | str | Iterable[int] | None) -> str | None:
    return None if seeds is None else ",".join(map(str, several(seeds)))


def tune(
    algo: str | None = None,
    env: str | Factory | None = None,
    *,
    trials: int | None = None,
    budget: float | None = None,
    search: Mapping[str, str | Iterable[Any]] | None = None,
    search_only: bool = False,
    by: Measure = "return",
    target: float | None = None,
    seeds: int | str | Iterable[int] | None = None,
    finalists: int | None = None,
    final_seeds: int | str | Iterable[int] | None = None,
    sampler: Literal["tpe", "random"] = "tpe",
    search_seed: int | None = None,
    prune: bool = True,
    steps: float | None = None,
    out: PathLike = "runs/tune",
    jobs: int | None = None,
    ray: str | None = None,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Search for good settings, and check the best against the tuned preset on fresh seeds.

    The search starts from `settings`. `search` changes the learner's space: text is as after
    --search, and a list is of choices, as in {"gamma": "horizon(0.9,0.999)", "n_steps": [64, 256]}.
    `by` and `target` are as for `compare`. The same call again continues the study, and
    `train(config=study.best.config)` trains what it found.

    Trials that fail give a warning. If the study has no best settings, this raises BridgeError.
    """
    if "callback" in settings:
        raise TypeError("a study has no callback option; call train to watch a run")
    if algo is None and env is not None:
        raise TypeError("name the learner too, or leave both it and the env to the config")
    if search is not None and not isinstance(search, Mapping):
        raise TypeError(f"search is {search!r}; give a dict, as in {{'gamma': [0.9, 0.99]}}")
    call = Settings(Files(out), settings, steps=steps)
    args = flags(out=path(out), jobs=jobs, ray=ray, config=path(config), by=by, target=target)
    args += flags(trials=trials, budget=budget, finalists=whole(finalists, "finalists"))
    args += flags(seeds=_seeds(seeds), final_seeds=_seeds(final_seeds), no_prune=not prune)
    args += flags(sampler=sampler, search_seed=whole(search_seed, "search_seed"))
    args += flags(search_only=bool(search_only))
    for key, values in (search or {}).items():
        if not isinstance(values, str):
            values = f"choice({','.join(_choices(call, key, values))})"
        args += flags(search=f"{key}={values}")
    names = [name for name in (algo, call.env(env)) if name is not None]
    with call.files.written():
        report = process.run(["tune", "--json", *args, *call.set_flags(), "--", *names], progress)
    if report["best"] is None:
        raise BridgeError("stopped", report["error"])
    if "error" in report:
        warnings.warn(report["error"], RuntimeWarning, stacklevel=2)
    return decode(Study, report)


def compare(
    *runs: Runs | Iterable[Runs],
    out: PathLike | None = None,
    by: Measure = "return",
    target: float | None = None,
    frame_skip: int | None = None,
) -> Comparison:
    """Set groups of runs side by side, and tell which differ by more than the noise.

    `runs` are folders to search, for Stable-Baselines3's monitor files too, or what `train` and
    `sweep` return. `out` is a folder to write Markdown, CSV and charts to. `by` is the final
    "return", "auc" for the area under the curve, "success_rate", or the "steps" or "seconds" that
    a run takes to reach the return `target`. `frame_skip` is how many frames in Atari monitor
    files make a step.
    """
    folders = [_folder(run) for given in runs for run in several(given)]
    args = flags(out=path(out), by=by, target=target, frame_skip=frame_skip)
    return decode(Comparison, process.run(["compare", "--json", *args, "--", *folders], True))


def _folder(run: Runs) -> str:
    if isinstance(run, Sweep):
        return str(run.out)
    if not isinstance(run, Policy):
        return os.path.expanduser(run)
    if run.run is None:
        raise ValueError(f"the policy was loaded from the file {run.path}; give its run folder")
    return str(run.run)
