"""Shows the command's log on sys.stderr, since a notebook shows no child's own."""

from __future__ import annotations

import inspect
import re
import sys
import warnings
from typing import Any

# How the command tells its progress to a log, every few seconds.
_PROGRESS = re.compile(r"step (\d+) of (\d+): (.*), \d+ steps/s.*\n")
# A run's warning, or a sweep's line for a run that had some.
_WARNING = re.compile(r"warning\b|.* \(\d+ warnings? in its train\.log\)")


def _warn(message: str) -> None:
    """Warn at the line that called this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def _is_watched() -> bool:
    """Report whether stderr is a notebook's or a terminal, where a bar can be redrawn."""
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel") or sys.stderr.isatty()


class Display:
    """A log, with a live bar in place of its progress lines where a person watches.

    One that is not shown passes its warnings on as Python's.
    """

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self._has_bar = shown and _is_watched()
        self._bar: Any = None
        self._has_events = False

    def log(self, line: str) -> None:
        if self._has_bar and (progress := _PROGRESS.fullmatch(line)):
            if not self._has_events:  # a sweep has none
                self._draw(int(progress[1]), int(progress[2]), progress[3])
        elif self._bar is not None:
            self._bar.write(line, file=sys.stderr, end="")
        elif self.shown:
            print(line, end="", file=sys.stderr, flush=True)
        elif _WARNING.match(line):
            _warn(line.removeprefix("warning: ").strip())

    def progress(self, event: dict[str, Any]) -> None:
        self._has_events, recent = True, event["train_return"]
        if self._has_bar:
            status = "" if recent is None else f"return {recent:.4g}"
            self._draw(event["step"], event["total"], status)

    def _draw(self, step: int, total: int, status: str) -> None:
        step = min(step, total)  # the last rollout may go past the end
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=total, initial=step, unit="step", unit_scale=True)
        self._bar.total = total  # a timed run estimates it
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(step - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
