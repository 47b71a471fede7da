"""Runs a convolutional network in a child process, on Go's kernels.

Go and NumPy round differently, so Go's outputs never reach the caller. They only choose among
discrete actions, and a close choice is made again in NumPy. An action is therefore the same with
and without the child, so each call can go to whichever of the two is faster.
"""

from __future__ import annotations

import contextlib
import io
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from time import perf_counter
from typing import Any, cast

import numpy as np

from .._worker.protocol import BridgeError
from .file import Array, every
from .graph import Graph
from .primitives import CloseChoiceError, Feed
from .spaces import Spaces

_WARM_UP = 500  # calls before a child starts, which costs about as much as it saves in 500
_PERIOD, _TRIAL = 2000, 16  # Each period of calls begins with a trial of the child, and of NumPy.
_MAX_CHILDREN = 4
# A call pays if it has so many multiply-adds. A larger one gains from the threads of NumPy's BLAS.
_LEAST_WORK, _MOST_WORK = 1 << 20, 1 << 27
# These can turn a difference in rounding into a large one.
_JUMPS = {"gate", "arg_max", "pick", "scatter", "floor"}

_children: weakref.WeakSet[_Child] = weakref.WeakSet()
_networks: weakref.WeakSet[GoNetwork] = weakref.WeakSet()


class _Race:
    """Finds out whether the child pays.

    It does not if many choices are close, or if NumPy has better kernels or more cores.
    """

    def __init__(self) -> None:
        self._calls, self._child_won = -_WARM_UP, False
        self._seconds = [0.0] * (2 * _TRIAL)

    def start(self) -> tuple[int, bool]:
        """Return a call's place in the period, and whether the child takes it."""
        place = self._calls
        self._calls = place + 1 if place + 1 < _PERIOD else 0
        return place, 0 <= place < _TRIAL or (place >= 2 * _TRIAL and self._child_won)

    def finish(self, place: int, seconds: float) -> None:
        """Record a call's time. The slowest quarter of a trial may have been cold or held up."""
        if 0 <= place < 2 * _TRIAL:
            self._seconds[place] = seconds
            child, numpy = sorted(self._seconds[:_TRIAL]), sorted(self._seconds[_TRIAL:])
            self._child_won = sum(child[: _TRIAL * 3 // 4]) < sum(numpy[: _TRIAL * 3 // 4])


class GoNetwork:
    """The network of a policy, which has that number in its file."""

    def __init__(self, file: bytes, number: int, outputs: int, work: int) -> None:
        self._file, self._number, self._outputs, self._work = file, number, outputs, work
        self._child: _Child | None = None
        self._race, self._failed, self._lock = _Race(), False, threading.Lock()
        _networks.add(self)

    @classmethod
    def if_faster(
        cls, file: bytes, number: int, network: dict[str, Any], spaces: Spaces, graph: Graph
    ) -> GoNetwork | None:
        """Return the network, if a child would choose the same actions in less time."""
        nodes = network["graph"]["nodes"]
        names = {node["args"]["name"] if node["op"] == "function" else node["op"] for node in nodes}
        discrete = all(leaf.options for leaf in spaces.action.leaves) and not spaces.state_size
        if discrete and "conv" in names and not names & _JUMPS and graph.work >= _LEAST_WORK:
            return cls(file, number, network["widths"][1], graph.work)
        return None

    def _reset(self) -> None:
        """Do without a child until the warm-up has passed again."""
        child, self._child, self._race = self._child, None, _Race()
        if child:
            child.close()

    def after_fork(self) -> None:
        """Leave the child, and any call in progress, to the process that started it."""
        self._lock = threading.Lock()
        self._reset()

    def run(self, graph: Graph, output: str, feed: Feed) -> Sequence[Array]:
        """Return what graph.run does, for an output that is an action."""
        rows = len(feed.leaves[0])
        if self._failed or not 0 < rows * self._work <= _MOST_WORK:
            return graph.run(output, feed)
        (place, in_child), start = self._race.start(), perf_counter()
        feed.estimate = self._estimate if in_child else None
        try:
            results = graph.run(output, feed)
        except CloseChoiceError:
            feed.estimate, feed.scale = None, 0
            results = graph.run(output, feed)
        self._race.finish(place, (perf_counter() - start) / rows)
        return results

    def _estimate(self, features: Array) -> Array | None:
        """Return Go's outputs, or None to leave this call to NumPy."""
        if self._lock.locked():  # another thread has the child
            return None
        with self._lock:
            try:
                if not self._child and len(_children) < _MAX_CHILDREN:
                    self._child = _Child(self._number)
                    self._child.send(self._file)
                if not self._child:
                    return None
                outputs = np.empty((len(features), 1, self._outputs), "<f4")
                self._child.send(np.ascontiguousarray(features, "<f4").data)
                self._child.receive(outputs.data)
            except (BridgeError, OSError, EOFError, ValueError):  # no binary, or it was killed
                self._failed = True
                self._reset()
                return None
            except BaseException:  # After Ctrl-C, requests and replies are out of step.
                self._reset()
                raise
        return outputs if every(np.isfinite(outputs)) else None


class _Child:
    """A process that runs `gymbridge forward`. It leaves by itself when its input is closed."""

    def __init__(self, number: int) -> None:
        from .._binary import find_binary

        # It stays in this session, since Linux shares out a busy CPU by session.
        process = subprocess.Popen(
            [find_binary(), "forward", f"--member={number}"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._input, self._output = cast("list[io.FileIO]", [process.stdin, process.stdout])
        self.close = weakref.finalize(self, _stop, process)
        _children.add(self)
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # so that an image fits in one write
                fcntl.fcntl(self._input, fcntl.F_SETPIPE_SZ, 1 << 18)

    def send(self, data: bytes | memoryview) -> None:
        """Write a frame."""
        rest = memoryview(data).cast("B")
        rest = memoryview(len(rest).to_bytes(4, "little") + rest)
        while rest:
            rest = rest[self._input.write(rest) :]

    def receive(self, into: memoryview) -> None:
        """Fill a buffer."""
        rest = into.cast("B")
        while rest:
            if not (size := self._output.readinto(rest)):
                raise EOFError
            rest = rest[size:]


def _stop(process: subprocess.Popen[bytes]) -> None:
    # In a forked copy, Popen finds that the process is not its child, and only closes the pipes.
    with process:
        process.kill()


def _after_fork() -> None:
    for network in _networks:
        network.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
