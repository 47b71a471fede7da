"""What each part of the package may import, and the names that stored pickles rely on."""

import subprocess
import sys

import pytest
from bridge_support import environment

import gymbridge
from gymbridge._worker import atari, finder


def test_the_worker_imports_nothing_else_of_the_package():
    code = "import gymbridge._worker.boot, gymbridge._worker.host, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    parts = {name.split(".")[1] for name in loaded.split() if name.startswith("gymbridge.")}
    assert parts == {"_worker"}
    assert not {"cloudpickle", "safetensors", "tqdm", "websockets"} & set(loaded.split())


def test_importing_the_package_imports_none_of_its_parts():
    code = "import gymbridge, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert not [name for name in loaded.split() if name.startswith(("gymbridge.", "numpy", "tqdm"))]
    assert all(getattr(gymbridge, name).__name__ == name for name in gymbridge.__all__)


def test_wrappers_need_no_import_of_their_own():
    code = "import gymbridge; gymbridge.wrappers.HideVelocities"
    subprocess.check_call([sys.executable, "-c", code], env=environment())


# The env_….py file of a run holds a pickle, which names what the env's factory refers to.
@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("_atari", "make_atari"),
        ("_atari", "Preprocessed"),
        ("_atari", "Recipe"),
        ("_client", "make"),
        ("_client", "make_vec"),
        ("_policy", "Policy"),
        ("_protocol", "BridgeError"),
        ("_train", "train"),
    ],
)
def test_pickles_in_stored_runs_load(module, name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "gymbridge._protocol", raising=False)
    monkeypatch.delattr("gymbridge._atari.Recipe", raising=False)
    pickled = f"cgymbridge.{module}\n{name}\n.".encode()
    file = tmp_path / f"env_{name}.py"
    file.write_text(f"import pickle\nloaded = pickle.loads({pickled})")
    today = getattr(gymbridge if name in gymbridge.__all__ else atari, name)
    assert finder.import_source(str(file))[0].loaded is today
