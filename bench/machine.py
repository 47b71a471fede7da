"""What Linux says about the machine and its processes."""

import contextlib
import os
import platform
import re
from pathlib import Path

CPUS = tuple(sorted(os.sched_getaffinity(0)))


def cpu_name() -> str:
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    if "model name" not in info:
        return platform.machine()
    return "{model name} (family {cpu family}, model {model})".format_map(info)


def peak_megabytes(pid: int) -> float:
    """The most that a process has had resident, or 0 if it has ended."""
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return 0.0


def descendants(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, listing.read_text().split())
    return children + [below for child in children for below in descendants(child)]
