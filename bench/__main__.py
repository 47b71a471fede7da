"""Measures gymbridge beside its peers. Markdown goes to stdout, and progress to stderr."""

import argparse
import importlib.metadata
import os
import platform
import time

from bench import (
    calls,
    checks,
    exports,
    features,
    games,
    machine,
    offline,
    ours,
    stepping,
    workloads,
)
from bench.report import Plan, note

DEFAULT = {
    f.__name__: f
    for f in (
        calls.calls,
        games.spread,
        stepping.bridge,
        stepping.uneven,
        exports.export,
    )
}
OPTIONAL = {
    f.__name__: f
    for f in (
        *(checks.kernels, checks.threads, checks.sharing, checks.memory),
        *(checks.replay, checks.length, checks.envs, checks.act, checks.scaling),
    )
}
LONG = {"iql": offline.iql, "features": features.features}
GROUPS = {"default": [*workloads.RACES, *DEFAULT], "checks": [*OPTIONAL], "long": [*LONG]}
PACKAGES = "torch stable-baselines3 sb3-contrib jax sbx-rl gymnasium mujoco envpool numpy"
PACKAGES += " ray supersuit pettingzoo mpe2 onnxruntime rejax gymnax rltools mkl"


def parse() -> tuple[Plan, list[str]]:
    about = {name: race.title for name, race in workloads.RACES.items()}
    about |= {name: str(f.__doc__) for name, f in (DEFAULT | OPTIONAL | LONG).items()}
    parser = argparse.ArgumentParser(
        prog="bench/run.sh",
        description=__doc__,
        epilog="\n\n".join(
            "\n".join([f"{group}:", *(f"  {name:14}{about[name]}" for name in names)])
            for group, names in GROUPS.items()
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=["default"], help="names or groups from below")
    add("--repeats", type=int, default=3, help="timed stretches of each side (default 3)")
    add("--scale", type=float, default=1, help="multiplies every length; 0.05 for a smoke run")
    add("--ours-only", action="store_true", help="leave out the peer libraries")
    args = parser.parse_args()
    names = [name for word in args.workloads for name in GROUPS.get(word, [word])]
    if unknown := [name for name in names if name not in about]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(GROUPS | about)}")
    if args.repeats < 1 or not 0.001 <= args.scale <= 1000:
        parser.error("--repeats must be at least 1, and --scale from 0.001 to 1000")
    return Plan(args.repeats, args.scale, args.ours_only), list(dict.fromkeys(names))


def print_setup(plan: Plan) -> None:
    load = os.getloadavg()[0]
    packages = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES.split())
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    print(
        f"- {machine.cpu_name()}, {len(machine.CPUS)} cores, {gigabytes:.0f} GB, "
        f"Linux {platform.release()}; load {load:.1f} at the start\n"
        f"- Measured FMA peak: {ours.peak_gflops():.0f} GFLOP/s a core\n"
        f"- {ours.output(ours.BINARY, 'version').strip()}\n"
        f"- Python {platform.python_version()}, {packages}\n"
        f"- Medians of {plan.repeats} stretches of about {plan.seconds:g} s, ± half their range",
        flush=True,
    )


def main() -> None:
    plan, names = parse()
    start = time.monotonic()
    print_setup(plan)
    if races := [name for name in names if name in workloads.RACES]:
        workloads.learners(plan, races)
    for name, measure in (DEFAULT | OPTIONAL | LONG).items():
        if name in names:
            measure(plan)
    note(f"\nTook {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    ours.run_main(main)
