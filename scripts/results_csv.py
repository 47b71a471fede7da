"""Print a CSV row for each finished run of results.sh."""

import csv
import json
import sys
from pathlib import Path

FIGURES = ["steps", "train_seconds", "train_return", "eval_return_mean", "eval_return_std"]
RATE = "eval_success_rate"


def main(folder: Path) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["part", "run", *FIGURES, RATE])
    for path in sorted(folder.glob("*/*/result.json")):
        result = json.loads(path.read_text(encoding="utf-8"))
        figures = (result.get(name) for name in [*FIGURES, RATE])
        table.writerow([*path.parts[-3:-1], *(x if x is None else round(x, 2) for x in figures)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
