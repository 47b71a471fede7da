"""Words what went wrong in an env for its author."""

from __future__ import annotations

import itertools
import re
import traceback
from types import FrameType

from .protocol import BridgeError
from .values import OLD_API

_OURS = ("<gymbridge", "<frozen")  # how the file names of frames begin that a user need not see
_OLD_API_SIGNS = r"expected 5, got 4|reset\(\) got an unexpected keyword argument '(seed|options)'"


class Stopped(BaseException):
    """SIGTERM arrived. It is no Exception, so that envs do not swallow it."""

    def __init__(self, frame: FrameType | None) -> None:
        calls = traceback.extract_stack(frame)
        self.stack = list(itertools.dropwhile(lambda f: not f.filename.startswith(_OURS), calls))

    def during_import(self) -> bool:
        return any(f.filename.startswith("<frozen importlib") for f in self.stack)


def explain(error: BaseException, index: int | None, during: str) -> BridgeError:
    """Return the report of an error that arose while the env of that index, if any, was called."""
    if isinstance(error, BridgeError):
        if error.kind != "setup" and error.env is None:
            error.env, error.during = index, during
        return error
    if isinstance(error, Stopped):
        lines = traceback.format_list(_env_frames(error.stack)) if index is not None else []
        return BridgeError("stopped", "the worker got SIGTERM", index, during, "".join(lines))
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = _env_frames(report.stack)
    summary = [line for line in report.format_exception_only() if not line.startswith(" ")]
    message = summary[0].strip().partition("\n")[0]
    if re.search(_OLD_API_SIGNS, message):
        message += f"; {OLD_API}"
    return BridgeError("env", message, index, during, "".join(report.format()))


def _env_frames(stack: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in stack if not frame.filename.startswith(_OURS)]
