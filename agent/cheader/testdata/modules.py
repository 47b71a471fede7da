"""Fills a folder with a policy for each PyTorch module of the tests, and with rows to act on."""

import json
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[3] / "py"
sys.path[:0] = [str(PACKAGE), str(PACKAGE / "tests" / "full")]

from test_torch import MODULES, converted, write_policy  # noqa: E402

for name in MODULES:
    case, path = converted(name), Path(sys.argv[1], name)
    values = case.network.values(case.another().eval())
    write_policy(path.with_suffix(".safetensors"), case.network.description, values)
    path.with_suffix(".json").write_text(json.dumps(case.draw(40).tolist()))
