"""A converted module computes what PyTorch does, in Go, NumPy and ONNX Runtime."""

import functools
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_styles  # noqa: F401 (it adds to MODULES)
from gymnasium import spaces
from torch import nn
from torch.nn import functional as F
from torch_modules import MODULES, Input
from torch_support import Converted

import gymbridge
from gymbridge._policy.convert import convert as add_graph
from gymbridge._policy.file import Tensors
from gymbridge._sb3 import file
from gymbridge._sb3.env import describe_space
from gymbridge._torch import Unsupported, convert

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

HERE = Path(__file__).parent
MAIN = [name for name, (make, _) in MODULES.items() if make.__module__ == "torch_modules"]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, packages = tmp_path_factory.mktemp("go"), ("act", "differentiate")
    build = ["go", "build", "-o", folder, *(f"./internal/testing/{name}" for name in packages)]
    subprocess.run(build, cwd=HERE.parents[2], check=True)
    return folder


@functools.cache
def converted(name):
    return Converted(*MODULES[name])


@pytest.mark.parametrize("name", MODULES)
def test_outputs_and_gradients(name, programs):
    converted(name).compare(programs / "differentiate")


def write_policy(path, description, values):
    """Write a policy whose Q-values are the network's outputs for the raw row."""
    widths = [description["inputs"], description["outputs"]]
    observation, action = spaces.Box(-np.inf, np.inf, widths[:1]), spaces.Discrete(widths[1])
    manifest = {"algo": "dqn", "head": "q", "normalize": False, "mask": "ignored"}
    manifest["env"] = {"observation": describe_space(observation), "action": describe_space(action)}
    manifest["env"]["id"] = ""
    manifest["network"] = {"kind": "graph", "widths": widths, "graph": description["acting"]}
    tensors = Tensors({f"network.{name}": matrix for name, matrix in values.items()})
    file.write(path, *add_graph(manifest, tensors))
    return gymbridge.Policy.load(path)


@pytest.mark.parametrize("name", MODULES)
def test_actions(name, programs, tmp_path):
    case = converted(name)
    module, rows = case.another().eval(), case.draw(200)
    scores = case.in_pytorch(module, torch.tensor(rows)).detach().numpy()
    values = case.network.values(module)
    policy = write_policy(tmp_path / "policy.safetensors", case.network.description, values)
    np.testing.assert_allclose(policy.values(rows), scores, 1e-4, 1e-4)
    if name not in MAIN:
        return

    data = np.hstack([np.ones((len(rows), 1), np.uint8), rows.astype("<f8").view(np.uint8)])
    command = [programs / "act", f"-envs={len(rows)}", policy.path]
    in_go = np.frombuffer(subprocess.check_output(command, input=data.tobytes()), "<f8")
    files = policy.export_onnx(tmp_path / "policy.onnx"), tmp_path / "in.npz", tmp_path / "out.npy"
    np.savez(files[1], obs=rows[None], starts=np.ones((1, len(rows)), bool))
    subprocess.run([os.environ["GYMBRIDGE_TEST_PYTHON"], HERE / "run_onnx.py", *files], check=True)
    # Rounding decides between two actions that score the same, so those rows are left out.
    clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > 1e-5
    assert clear.mean() > 0.95
    for actions in policy.predict(rows)[0], in_go, np.load(files[2]).ravel():
        np.testing.assert_array_equal(actions[clear], scores.argmax(1)[clear])


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("Combined", {"conv": 3, "dense": 1, "activation": 0, "add": 0, "strided": 0}),
        ("EntityTransformer", {"attention": 2, "matmul": 0, "strided": 0}),
        ("Pointer", {"attention": 1}),
        ("DeepSets", {"dense": 4, "mul": 0, "strided": 0}),
    ],
)
def test_the_graph_has_no_needless_steps(name, wanted):
    assert {op: converted(name).operations()[op] for op in wanted} == wanted


def test_one_mask_marks_all_the_padding():
    """Go skips the padding only then."""
    nodes = converted("DeepSets").network.description["acting"]["nodes"]
    masks = [node["in"][1] for node in nodes if node["op"] == "reduce" and node["in"][1:]]
    assert len(set(masks)) == 1


def test_frozen_and_shared_parameters():
    parameters = converted("SharedAndFrozen").network.description["parameters"]
    trained = [p["name"].partition(".")[2] for p in parameters if not p.get("buffer")]
    assert trained == ["0.weight", "0.bias", "1.weight", "1.bias"]


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = nn.Linear(4, 4), function

    def forward(self, x):
        return self.function(self.layer(x))


class Noisy(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.randn_like(x) if self.training else x)


def test_notes():
    assert convert(nn.Linear(4, 2), 4).notes == []
    for module, words in (Lambda(F.dropout), "dropout is off"), (Noisy(4, 2), "as in eval()"):
        network = convert(module, 4)
        [note] = network.notes
        assert words in note
        np.testing.assert_array_equal(*(network.reference(np.ones((3, 4))) for _ in range(2)))


def test_a_batch_norm_in_eval_mode_keeps_its_statistics():
    assert "training" in convert(nn.BatchNorm1d(4), 4).description
    assert "training" not in convert(nn.BatchNorm1d(4).eval(), 4).description


def test_an_empty_set_gives_zeros(tmp_path):
    def pool(h):
        weights = h[..., 0].masked_fill(h.abs().sum(-1) == 0, -torch.inf).softmax(-1)
        return weights.nan_to_num()

    module = Lambda(pool)
    nn.init.zeros_(module.layer.bias)
    network, rows = convert(module, 12, Input((3, 4)).columns(0)), np.zeros((2, 12), np.float32)
    rows[1, :8] = np.arange(8)
    policy = write_policy(tmp_path / "policy.safetensors", network.description, network.tensors)
    np.testing.assert_allclose(policy.values(rows), network.reference(rows), atol=1e-6)


class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda _, gradient: -gradient)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda h: h - h.mean(0), "mean mixes the samples"),
        (lambda h: h.softmax(0), "softmax mixes the samples"),
        (lambda h: (h @ h.T).sum(1), "matmul mixes the samples"),
        (lambda h: h + h[0], "mixes the samples"),
        (lambda h: h.flip(0), "flip mixes the samples"),
        (lambda h: h + torch.arange(h.shape[0])[:, None], "add mixes the samples"),
        (lambda h: h / h.shape[0], "the size of the batch"),
        (lambda h: h + torch.randn_like(h), "randn_like"),
        (lambda h: h + torch.rand(4), "rand draws random numbers"),
        (lambda h: h.sort().values, "sort is not supported"),
        (lambda h: h.half().float(), "float16"),
        (lambda h: h if h.sum() > 0 else -h, "depends on a tensor's values"),
        (lambda h: h[h > 0].sum() + h, "selects by a mask"),
        (lambda h: h @ torch.ones(5, 2), "cannot trace"),
        (lambda h: Reverse.apply(h), "a gradient of its own"),
    ],
)
def test_a_refusal_names_the_operation_and_the_line(function, words):
    with pytest.raises(Unsupported, match=re.escape(words)) as refusal:
        convert(Lambda(function), 4)
    assert f"{__file__}:{function.__code__.co_firstlineno}" in str(refusal.value)


def with_hook():
    layer = nn.Linear(4, 4)
    layer.weight.register_hook(lambda gradient: gradient / 10)
    return layer


def straight_through(h):
    with torch.no_grad():
        h.round_()
    return h


def converged_spectral_norm():
    """Its power iteration writes the same values again, until training moves the weights."""
    layer = nn.Linear(4, 4)
    layer.weight.data = torch.diag(torch.tensor([1.0, 0, 0, 0]))
    return nn.utils.parametrizations.spectral_norm(layer)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (Lambda(lambda h: Reverse.apply(h)).eval(), "a gradient of its own"),
        (with_hook(), "change the gradient of weight"),
        (Lambda(straight_through), "change the gradient of layer.weight"),
        (Lambda(lambda h: (h.data.round_(), h)[1]), "change the gradient of layer.weight"),
        (Lambda(lambda h: h / len(h)), "depends on the rest of its batch"),
        (Lambda(lambda h: h.T), "the batch on its first axis"),
        (Lambda(lambda h: (h, h)), "one tensor"),
        (nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False)), "layer 0 (BatchNorm1d)"),
        (nn.BatchNorm1d(4, momentum=None), "momentum=None"),
        (nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)), "can keep no state"),
        (converged_spectral_norm(), "can keep no state"),
    ],
)
def test_other_refusals(module, words):
    with pytest.raises(Unsupported, match=re.escape(words)):
        convert(module, 4)
