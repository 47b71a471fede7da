"""Train gymbridge and Stable-Baselines3 on half of the suite, and print the table.

Runs that the CSV file has for this CPU model are skipped, so repeat the command to continue.
Words after -- go to `gymbridge train`. A named learner keeps its last policy, so to compare
one with the automatic choice, write: tuning -- td7 --set final_policy=best
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path

from bench import machine, report
from bench.suite import results, table
from bench.suite.results import RANDOM, Job
from bench.suite.tasks import HALVES

ROOT = Path(__file__).resolve().parents[2]
FIRST_TUNING_SEED = 100


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "make suite", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("half", choices=HALVES)
    add("--tasks", nargs="+", metavar="NAME", help="only these tasks of the half")
    add("--seeds", nargs="+", type=int, help="default: 100 101 102 for tuning, 1 2 3 for reported")
    add("--seconds", type=float, default=180.0, help="our budget (default: 180)")
    add("--label", help="a name for our runs, to repeat them after a change to the code")
    add("--no-peers", action="store_true", help="do not train Stable-Baselines3")
    add("--table", action="store_true", help="train nothing, and print what the CSV file has")
    add("--jobs", type=int, default=len(machine.CPUS), help="default: one for each core")
    add("--csv", type=Path, default=ROOT / "bench/suite/results.csv", help="the finished runs")
    add("--out", type=Path, default=ROOT / "runs/suite", help="the folder for runs and logs")
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:end])
    options.arguments = words[end + 1 :]

    tuning, half = options.half == "tuning", {task.name: task for task in HALVES[options.half]}
    first = FIRST_TUNING_SEED if tuning else 1
    options.seeds = sorted(set(options.seeds or range(first, first + 3)))
    if any((seed >= FIRST_TUNING_SEED) != tuning for seed in options.seeds):
        parser.error(f"tuning takes seeds from {FIRST_TUNING_SEED} up, and reported those below")
    if options.arguments and not tuning:
        parser.error("the reported half takes only the default settings; try others on tuning")
    if set(options.tasks or ()) - set(half):
        parser.error(f"the tasks of the {options.half} half are {', '.join(half)}")
    if not 1 <= options.jobs <= len(machine.CPUS):
        parser.error(f"each job needs a core, so --jobs must be from 1 to {len(machine.CPUS)}")
    if not options.seconds > 0:
        parser.error("--seconds must be positive")
    options.tasks = [t for t in half.values() if t.name in (options.tasks or half)]
    label = f" ({options.label})" if options.label else ""
    options.learner = shlex.join(["gymbridge", *options.arguments]) + label
    return options


def pending(options: argparse.Namespace) -> list[Job]:
    """The jobs without rows for this CPU model, with one seed of every task before the next."""
    done = {row.job for row in results.measured_on(machine.cpu_name(), results.read(options.csv))}
    jobs = (
        Job(task.name, learner, seed, options.seconds)
        for seed in options.seeds
        for task in options.tasks
        for learner in (*(() if options.no_peers else results.peers(task)), options.learner, RANDOM)
    )
    return [job for job in jobs if job not in done]


def run(job: Job, cpu: int, options: argparse.Namespace, environ: dict[str, str]) -> Path:
    """Run a job from its start, and return its folder."""
    name = re.sub(r"\W+", "-", job.learner)[:60]
    digest = zlib.crc32(repr(job).encode())
    folder: Path = options.out.resolve() / f"{job.task}-{name}-seed{job.seed}-{digest:08x}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", "bench.suite.job", str(cpu), str(folder)]
    command += [json.dumps(vars(job)), *options.arguments]
    with (
        (folder / "log.txt").open("w") as log,
        subprocess.Popen(
            command,
            env=environ,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        process.wait()
    return folder


def run_all(jobs: Sequence[Job], options: argparse.Namespace) -> None:
    describe = ["git", "describe", "--always", "--exclude=*"]
    environ = os.environ | {
        "SUITE_COMMIT": subprocess.check_output(describe, cwd=ROOT, text=True).strip(),
        "GYMBRIDGE_BIN": os.environ.get("GYMBRIDGE_BIN", str(ROOT / "bin/gymbridge")),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "py")]),
        "PYTHONDONTWRITEBYTECODE": "",  # Neither side should compile its modules in every run.
        "OMP_NUM_THREADS": "1",
        "MUJOCO_GL": "off",
    }
    options.csv.parent.mkdir(parents=True, exist_ok=True)
    queue, lock = iter(list(jobs)), threading.Lock()

    def work(cpu: int) -> None:
        for job in queue:
            folder = run(job, cpu, options, environ)
            rows = results.read(folder / "rows.csv")
            with lock:
                results.append(options.csv, rows)
                outcome = "finished" if rows else f"failed; see {folder / 'log.txt'}"
                report.note(f"{job.task}, {job.learner}, seed {job.seed}: {outcome}")

    # After Ctrl-C this process exits without waiting for the threads, which ends their jobs.
    cpus = machine.CPUS[: options.jobs]
    threads = [threading.Thread(target=work, args=(cpu,), daemon=True) for cpu in cpus]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def main() -> None:
    options = parse(sys.argv[1:])
    if not options.table:
        jobs = pending(options)
        report.note(f"Jobs to run: {len(jobs)}")
        run_all(jobs, options)
    rows = results.read(options.csv)
    table.show(rows, options.tasks, options.learner, options.seeds, options.seconds)
    if not options.table and (failed := pending(options)):
        sys.exit(f"Jobs that failed: {len(failed)}. Repeat the command to try them again.")


if __name__ == "__main__":
    main()
