"""Mirrors a run folder to Weights & Biases or MLflow, for `--track`.

The command runs this file from its own copy; cli/internal/track has the other side. It writes one
line of JSON to begin and one when the run has ended. The rows come from metrics.csv, so training
never waits for a tracker, and one that joins late finds all the earlier rows.

A kill loses the steps since the last checkpoint, and a resumed run logs them again. Neither tracker
can take a row back, so a tracker run that holds lost rows is replaced by a new one.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import csv
import hashlib
import io
import json
import math
import os
import re
import signal
import sqlite3
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

Message = dict[str, Any]
Row = tuple[int, dict[str, float]]

POLL_SECONDS = 1.0
# How long a tracker may take to close its run once the command has died.
ORPHAN_SECONDS = 5.0


class Record:
    """The file in the run folder by which a resumed run finds its tracker run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._values: Message = dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged ({error}); delete it to start anew") from None

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def update(self, **values: Any) -> None:
        self._values.update(values)
        partial = self.path.with_name(f".{self.path.name}.{os.getpid()}.partial")
        partial.write_text(json.dumps(self._values, indent=2) + "\n", encoding="ascii")
        partial.replace(self.path)


class SentRows:
    """A digest of the rows that a tracker run may hold, which is kept in the record."""

    def __init__(self, record: Record, metrics: Path) -> None:
        self._record, self._hash = record, hashlib.sha256()
        self._step: int = record.get("sent_step") or 0
        for row in _rows(metrics, 0):
            if row[0] <= self._step:
                self._include(row)

    def _include(self, row: Row) -> None:
        self._hash.update(json.dumps(row, sort_keys=True).encode())

    def are_lost(self, tracker_step: int, first_step: int) -> bool:
        """Report whether the tracker run has rows that metrics.csv no longer has."""
        if digest := self._record.get("sent_digest"):
            return bool(digest != self._hash.hexdigest())
        return 0 < first_step <= tracker_step  # an earlier release kept no digest

    def add(self, rows: list[Row]) -> None:
        """Note rows before they are sent, since a kill may come at any time."""
        if new := [row for row in rows if row[0] > self._step]:
            for row in new:
                self._include(row)
            self._step = new[-1][0]
            self._record.update(sent_step=self._step, sent_digest=self._hash.hexdigest())


class Tracker(Protocol):
    """A run that is open in a tracker."""

    step: int  # up to which it has every row

    def log(self, rows: list[Row]) -> None: ...
    def upload(self, policy: str, video: str) -> None: ...
    def close(self, status: str) -> None: ...
    def supersede(self) -> None:
        """Close the run, and mark it as one that another replaces."""


class Wandb:
    """A run in Weights & Biases, whose steps are env steps."""

    def __init__(self, name: str, config: Message, record: Record) -> None:
        import wandb

        self._wandb, self._record = wandb, record
        self._video = record.get("video")
        run = {key: record.get(key) or None for key in ("id", "project", "entity")}
        if run["id"]:
            run["resume"] = "allow"
        elif record.get("replaces"):  # WANDB_RUN_ID may name the run that is replaced
            run["id"] = uuid.uuid4().hex[:8]
        self._run = wandb.init(name=os.environ.get("WANDB_NAME", name), **run)
        if self._run.disabled:
            raise RuntimeError("it is disabled; set WANDB_MODE to online or offline")
        self._run.config.update(config, allow_val_change=True)
        # Offline, each process has a log of its own, which is whole only once it is closed.
        self.step: int = (record.get("step") or 0) if self._run.offline else self._run.step - 1
        if torn := record.get("open_log"):
            print(f"note: {torn} was cut off; do not sync it, as its rows are logged again")
        record.update(
            id=self._run.id,
            project=self._run.project,
            entity=self._run.entity,
            open_log=os.path.dirname(self._run.dir) if self._run.offline else None,
        )

    def log(self, rows: list[Row]) -> None:
        for step, metrics in rows:
            self._run.log(metrics, step=step, commit=True)
            self.step = step

    def upload(self, policy: str, video: str) -> None:
        self._run.log_artifact(policy, name=f"policy-{self._run.id}", type="model")
        digest = video and hashlib.sha256(Path(video).read_bytes()).hexdigest()
        if video and digest != self._video:
            self._video = digest
            # The last row's step is closed.
            self._run.log({"video": self._wandb.Video(video)}, step=self.step + 1, commit=True)

    def close(self, status: str) -> None:
        self._run.finish(exit_code={"finished": 0, "failed": 1, "killed": 255}[status])
        self._wandb.teardown()
        self._record.update(step=self.step, video=self._video, open_log=None)

    def supersede(self) -> None:
        self._run.tags = (*(self._run.tags or ()), "superseded")
        self._run.finish(exit_code=255)


class Mlflow:
    """A run in MLflow."""

    def __init__(self, name: str, config: Message, record: Record) -> None:
        import mlflow

        self._mlflow = mlflow
        new_name = None if record.get("id") else name
        try:
            # Runs that begin together would each make the store and the experiment.
            with _in_turn(record.path.parent.parent):
                run = mlflow.start_run(record.get("id"), run_name=new_name)
        except mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST" or not record.get("id"):
                raise
            fix = f"set MLFLOW_TRACKING_URI as before, or delete {record.path} to start anew"
            raise RuntimeError(f"{error}; {fix}") from None
        self._client, self._id = mlflow.MlflowClient(), run.info.run_id
        record.update(id=self._id)
        self._log_config(config, run.data)
        # By metric, since an earlier process may have been cut off within a row.
        self._steps = {
            key: max(point.step for point in self._client.get_metric_history(self._id, key))
            for key in run.data.metrics
        }
        self.step: int = max(self._steps.values(), default=0) - 1
        print(f"mlflow: run {self._id} in experiment {run.info.experiment_id}")

    def _log_config(self, config: Message, before: Any) -> None:
        """Log the settings as parameters. Those cannot change, so a later value becomes a tag."""
        texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in config.items()}
        self._mlflow.log_params({key: v for key, v in texts.items() if key not in before.params})
        for key, text in texts.items():
            if before.tags.get(f"resumed.{key}", before.params.get(key, text)) != text:
                self._mlflow.set_tag(f"resumed.{key}", text)

    def log(self, rows: list[Row]) -> None:
        now = int(time.time() * 1000)
        points = [
            self._mlflow.entities.Metric(key, value, now, step)
            for step, metrics in rows
            for key, value in zip(map(_mlflow_name, metrics), metrics.values(), strict=True)
            if step > self._steps.get(key, -1)
        ]
        self._client.log_batch(self._id, points, synchronous=True)
        self.step = rows[-1][0]

    def upload(self, policy: str, video: str) -> None:
        for path in filter(None, (policy, video)):
            self._client.log_artifact(self._id, path)

    def close(self, status: str) -> None:
        self._mlflow.end_run(status.upper())

    def supersede(self) -> None:
        self._mlflow.set_tag("superseded", "true")
        self.close("killed")
        self._client.delete_run(self._id)  # which MLflow can undo


@contextlib.contextmanager
def _in_turn(folder: Path) -> Iterator[None]:
    """Keep out the other runs of a sweep, if the folder is a sweep's and can be locked."""
    with contextlib.ExitStack() as held:
        if (folder / ".sweep.lock").exists():
            with contextlib.suppress(sqlite3.Error):  # the one portable lock that Python has
                lock = sqlite3.connect(folder / ".mlflow.lock", timeout=60)
                held.callback(lock.close)
                lock.execute("BEGIN EXCLUSIVE")
        yield


def _mlflow_name(column: str) -> str:
    """Fit the keys of an env's info to MLflow, whose names are short relative paths."""
    parts = column[:249].split("/", 1)
    return "/".join(re.sub(r"[^\w.\- ]|[. ]$|^$", "_", part) for part in parts)


def read_metrics(path: Path) -> Iterator[Row]:
    """Yield the rows of a metrics.csv, without empty cells or a last line that is incomplete.

    Policy.metrics uses this too. It is here because this file must run by itself.
    """
    data = path.read_bytes()
    lines = csv.reader(io.StringIO(data[: data.rfind(b"\n") + 1].decode("utf-8-sig", "replace")))
    columns = next(lines, [])
    for cells in filter(any, lines):
        named = zip(columns[1:], cells[1:], strict=False)
        yield int(cells[0]), {name: float(cell) for name, cell in named if cell}


def _rows(path: Path, after: int) -> Iterator[Row]:
    """Yield the rows past a step, with only the values that a tracker takes."""
    with contextlib.suppress(FileNotFoundError):
        for step, metrics in read_metrics(path):
            if step > after:
                yield step, {name: x for name, x in metrics.items() if math.isfinite(x)}


def _mirror(
    tracker: Tracker, sent: SentRows, metrics: Path, end: concurrent.futures.Future[Message]
) -> str:
    """Pass the rows on until the run ends, and then its files. Return how it ended."""
    while True:
        last = end.result() if end.done() else None
        if last and last["status"] == "lost":  # the folder may be another run's by now
            return "killed"
        start = time.process_time()
        rows = list(_rows(metrics, tracker.step))
        reading = time.process_time() - start
        sent.add(rows)
        for first in range(0, len(rows), 50):
            tracker.log(rows[first : first + 50])
        if last:
            if last["policy"]:
                tracker.upload(last["policy"], last["video"])
            return str(last["status"])
        # A long table is read less often, which leaves the cores to the learner.
        concurrent.futures.wait([end], max(POLL_SECONDS, 100 * reading))


def _await_end(end: concurrent.futures.Future[Message]) -> None:
    line = sys.stdin.buffer.readline()
    end.set_result(json.loads(line) if line.endswith(b"\n") else {"status": "lost"})
    sys.stdin.buffer.read()
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)


def _track(order: Message, end: concurrent.futures.Future[Message]) -> None:
    kind = Wandb if order["tracker"] == "wandb" else Mlflow
    record, metrics = Record(Path(order["record"])), Path(order["metrics"])
    tracker = kind(order["name"], order["config"], record)
    if SentRows(record, metrics).are_lost(tracker.step, order["first_step"]):
        old = record.get("id")
        forgotten = "id", "step", "video", "open_log", "sent_step", "sent_digest"
        record.update(**dict.fromkeys(forgotten), replaces=old)
        tracker.supersede()
        tracker = kind(order["name"], order["config"], record)
        print(
            f"note: {order['tracker']} run {old} has steps that were lost, so it is marked as "
            f"superseded; run {record.get('id')} replaces it, with all the rows of metrics.csv"
        )
    try:
        sent = SentRows(record, metrics)
        # These are new to the record only if an earlier release sent them.
        sent.add([row for row in _rows(metrics, 0) if row[0] <= tracker.step])
        status = _mirror(tracker, sent, metrics, end)
    except Exception:
        with contextlib.suppress(Exception):  # the first failure says more
            tracker.close("failed")
        raise
    tracker.close(status)


def main() -> None:
    """Mirror the run that standard input orders, and exit."""
    signal.signal(signal.SIGINT, lambda *_: None)  # the command decides when to stop
    sys.argv[:] = ["gymbridge"]  # which the clients record as the program
    order = json.loads(sys.stdin.buffer.readline())
    end: concurrent.futures.Future[Message] = concurrent.futures.Future()
    threading.Thread(target=_await_end, args=(end,), daemon=True).start()
    name, status = order["tracker"], 0
    try:
        _track(order, end)
    except Exception as error:
        cause, status = f"{type(error).__name__}: {error}", 1
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
            cause = f"it is not installed; run: {python} -m pip install {name}"
        print(f"warning: --track {name}: {cause}", file=sys.stderr)
    os._exit(status)  # a plain exit would wait for the clients' threads, and abort on ours
