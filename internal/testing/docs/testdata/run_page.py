"""Runs the Python snippets of one docs page, which standard input holds as JSON."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import gymbridge

MOST_STEPS = 1024


def shortened(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the function with its training cut short, so that a page runs in seconds."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs["steps"] = min(kwargs.get("steps", MOST_STEPS), MOST_STEPS)
        return function(*args, **kwargs)

    return call


def command(*args: Any) -> None:
    """Runs the gymbridge command, for a page's setup."""
    subprocess.run([os.environ["GYMBRIDGE_BIN"], *args], check=True)


for name in ("train", "sweep", "tune"):
    setattr(gymbridge, name, shortened(getattr(gymbridge, name)))

page = json.load(sys.stdin)
scope = sys.modules["__main__"] = type(sys)("__main__")
vars(scope).update(gymbridge=gymbridge, gymnasium=gymnasium, np=np, command=command)
for snippet in page["Snippets"]:
    source = "\n" * (snippet["Line"] - 1) + snippet["Code"].rstrip()
    exec(compile(source, page["Path"], "exec"), vars(scope))
