"""gymbridge.Policy, against policies and actions that Go made."""

import json
import pickle
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gymbridge
from gymbridge import Policy

ROOT = Path(__file__).parents[2]


class Case:
    """A policy, a batch of observations, and what Go did with them."""

    def __init__(self, path):
        record = json.loads(path.read_bytes())
        self.name, self.path = path.stem, path.with_suffix(".safetensors")
        self.policy = Policy.load(self.path, seed=1)
        self.inputs = {
            name: np.array(a["values"], a["dtype"]).reshape(a["shape"])
            for name, a in record["inputs"].items()
        }
        self.layout, self.tolerance = record["layout"], record["tolerance"]
        self.dtype, shape = record["actions"]["dtype"], record["actions"]["shape"]
        self.actions = np.array(record["actions"]["values"], float).reshape(shape)
        self.record = record
        self.samples = np.array(record["samples"], float).reshape(-1, *shape[1:])

    def observation(self, rows, layout=None):
        layout = self.layout if layout is None else layout
        if isinstance(layout, dict):  # in an order of its own
            return {key: self.observation(rows, layout[key]) for key in reversed(layout)}
        if isinstance(layout, list):
            return tuple(self.observation(rows, part) for part in layout)
        return self.inputs[layout][rows]

    def masks(self, rows):
        return self.inputs["action_mask"][rows] if "action_mask" in self.inputs else None

    def predict(self, rows, **options):
        observation, layout = self.observation(rows), self.record["action_layout"]
        masks = self.masks(rows)
        action, self.state = self.policy.predict(observation, action_masks=masks, **options)
        if layout == "action":
            return action
        batch = np.shape(np.arange(len(self.actions))[rows])
        return np.concatenate(list(self.leaves(action, layout, batch)), axis=-1, dtype=float)

    def leaves(self, action, layout, batch):
        """Yield the flattened parts of an action, which must have the structure of its space."""
        if isinstance(layout, str):
            output = self.record["outputs"][layout]
            assert (action.dtype, action.shape) == (output["dtype"], (*batch, *output["shape"][1:]))
            yield action.reshape(*batch, int(np.prod(output["shape"][1:])))
            return
        assert type(action) is {list: tuple, dict: dict}[type(layout)]
        for key in layout if isinstance(layout, dict) else range(len(layout)):
            yield from self.leaves(action[key], layout[key], batch)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    subprocess.run(["go", "run", "./internal/testing/policycases", folder], cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="module")
def cases(folder):
    cases = {path.stem: Case(path) for path in sorted(folder.glob("*.json"))}
    assert set(cases) > {"reinforce", "vpg", "trpo", "ppo", "dqn", "c51", "sac", "td3"}
    return cases


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(0), 0, 17], ids=str)
def test_gives_the_actions_of_go(cases, rows):
    for case in cases.values():
        got, wanted = case.predict(rows), case.actions[rows]
        assert (got.dtype, got.shape) == (case.dtype, wanted.shape), case.name
        np.testing.assert_allclose(
            got.astype(float), wanted, rtol=0, atol=case.tolerance, err_msg=case.name
        )


def test_samples_as_go_does(cases):
    for case in cases.values():
        draws = len(case.samples)
        got = case.predict(np.zeros(draws, int), deterministic=False).astype(float)
        # Kolmogorov and Smirnov's bound, which chance passes once in a million.
        bound = np.sqrt(-np.log(1e-6 / 2) / draws)
        for level in np.quantile(case.samples, np.linspace(0, 1, 21), axis=0):
            ours, theirs = (
                (samples <= level + case.tolerance).mean(axis=0) for samples in (got, case.samples)
            )
            assert np.all(np.abs(ours - theirs) < bound), case.name


@pytest.mark.parametrize("rows", [slice(None), 17], ids=str)
def test_gives_the_probabilities_and_values_of_go(cases, rows):
    for case in cases.values():
        for name, masks in ("probabilities", [case.masks(rows)]), ("values", []):
            method, observation = getattr(case.policy, name), case.observation(rows)
            if case.record[name] is None:
                with pytest.raises(ValueError, match=f"policy has no {name}"):
                    method(observation, *masks)
                continue
            wanted = np.reshape(case.record[name], (len(case.actions), -1))[rows]
            got = method(observation, *masks)
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, err_msg=case.name)


@pytest.mark.parametrize("env", [slice(None), 1], ids=["batch", "one"])
def test_remembers_as_go_does(cases, env):
    recurrent = [case for case in cases.values() if case.record["episodes"]]
    assert {case.policy.recurrent for case in recurrent} == {"lstm", "gru"}
    for case in recurrent:
        episodes, state, count = case.record["episodes"], None, len(case.actions)
        starts = np.array(episodes["starts"])
        parts = [np.reshape(part["values"], (count, -1)) for part in episodes["outputs"].values()]
        actions = np.concatenate(parts, axis=1)
        assert np.abs(actions - case.actions).max() > 0.01, f"{case.name} has no use for memory"
        for rows, start in zip(np.arange(count).reshape(starts.shape), starts, strict=True):
            rows, memory = rows[env], {"state": state, "episode_start": start[env]}
            if episodes["probabilities"]:
                got = case.policy.probabilities(case.observation(rows), case.masks(rows), **memory)
                wanted = np.reshape(episodes["probabilities"], (count, -1))[rows]
                np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, err_msg=case.name)
            got, state = case.predict(rows, **memory), case.state
            np.testing.assert_allclose(got, actions[rows], rtol=0, atol=1e-4, err_msg=case.name)


def test_a_state_has_the_form_of_sb3_contrib_and_stays_the_callers(cases):
    for name, parts, hidden in ("lstm", 2, 7), ("gru", 1, 9):
        policy = cases[name].policy
        for observation, envs in (np.ones(4), 1), (np.ones((3, 4)), 3):
            _, state = policy.predict(observation)
            assert type(state) is tuple
            assert [(a.shape, a.dtype) for a in state] == [((1, envs, hidden), np.float32)] * parts
            kept = np.array(state)
            assert not np.array_equal(policy.predict(observation, state)[1], kept)
            for start in True, np.ones(envs):
                np.testing.assert_array_equal(policy.predict(observation, state, start)[1], kept)
            np.testing.assert_array_equal(state, kept)


H = np.zeros((1, 2, 7))


@pytest.mark.parametrize(
    ("state", "start", "message"),
    [
        (H, None, "state must be a tuple that holds h, c"),
        ((H,), None, "state must be a tuple that holds h, c"),
        ((H, H[:, :1]), None, r"state's c has the shape \(1, 1, 7\), not \(1, 2, 7\)"),
        ((H[0], H[0]), None, r"state's h has the shape \(2, 7\)"),
        ((H + np.nan, H), None, "state's h must be an array of finite numbers"),
        ((H, [[1], [1, 2]]), None, "state's c must be an array of finite numbers"),
        (None, [True] * 3, r"episode_start has the shape \(3,\), not \(2,\)"),
        ((H, H), [0, 2], "episode_start must hold only"),
        ((H, H), "yes", "episode_start must hold only"),
    ],
)
def test_refuses_a_wrong_state(cases, state, start, message):
    with pytest.raises(ValueError, match=message):
        cases["lstm"].policy.predict(np.zeros((2, 4)), state, start)


def test_does_not_read_the_keys_of_the_critic(cases):
    case = cases["critic_only"]
    seen = case.observation(0)
    assert set(case.policy.critic_only) == {"above", "friction"} and "friction" not in seen
    whole = seen | {"above": np.zeros((6, 6), np.uint8), "friction": np.full(4, np.nan)}
    np.testing.assert_array_equal(case.policy.predict(whole)[0], case.policy.predict(seen)[0])


def test_pickles_without_its_file(cases, tmp_path):
    path = tmp_path / "policy.safetensors"
    for case in cases.values():
        shutil.copy(case.path, path)
        policy = Policy.load(tmp_path, seed=3)
        policy.results["steps"] = 5
        path.unlink()
        copy = pickle.loads(pickle.dumps(policy))
        assert (copy.path, copy.run, copy.results) == (path, tmp_path, {"steps": 5})
        batch, masks = case.observation(slice(None)), case.masks(slice(None))
        drawn = (p.predict(batch, deterministic=False, action_masks=masks) for p in (copy, policy))
        np.testing.assert_equal(*drawn)


def test_a_policy_that_trained_with_masks_needs_one(cases):
    case = cases["masked"]
    for method in case.policy.predict, case.policy.probabilities:
        with pytest.raises(ValueError, match="trained with action masks"):
            method(case.observation(0))


def test_a_run_gives_its_best_policy_its_metrics_and_a_model(tmp_path):
    settings = {"steps": 256, "envs": 1, "n_steps": 64, "eval_every": 128, "log_every": 64}
    policy = gymbridge.train("ppo", "CartPole-v1", out=tmp_path, progress=False, **settings)
    assert Policy.load(tmp_path, best=True).path == tmp_path / "best.safetensors"
    assert [row["step"] for row in policy.metrics] == [64, 128, 192, 256]
    assert ["eval/episodic_return" in row for row in policy.metrics] == [False, True, False, True]
    policy.path.write_bytes(b"replaced")
    assert (
        b"probabilities" in policy.export_onnx(tmp_path / "a.onnx", probabilities=True).read_bytes()
    )
    with pytest.raises(gymbridge.BridgeError, match="no values"):
        policy.export_onnx(tmp_path / "a.onnx", values=True)
    assert "my_pilot_act(" in policy.export_c(tmp_path / "my pilot.h").read_text()
    header = policy.export_c(tmp_path / "a.h", prefix="b", probabilities=True)
    assert "b_probabilities(" in header.read_text()


def test_a_seed_fixes_the_draws(cases):
    def draw(seed):
        policy = Policy.load(cases["sac"].path, seed=seed)
        return policy.predict(np.zeros(3), deterministic=False)[0]

    assert draw(1) == draw(1) != draw(2)


def test_takes_observations_as_people_write_them(cases):
    state = object()
    action, returned = cases["discrete"].policy.predict(-2, state, [True])
    assert returned is state
    assert action in set(range(-2, 4))  # hashable, as envs with a table need
    case = cases["masked_q"]
    pair, mask = [int(x) for x in case.observation(0)], case.inputs["action_mask"][0]
    for observation in (pair, tuple(pair), np.array(pair)):
        for masks in (mask.tolist(), mask.astype(np.int8), [mask]):
            assert case.policy.predict(observation, action_masks=masks)[0] == case.actions[0]


def test_acts_in_gymnasium(cases):
    for name in ("dqn", "sac"):
        policy = cases[name].policy
        env = gymnasium.make(policy.env_id)
        assert env.action_space.contains(policy.predict(env.reset(seed=0)[0])[0])


def test_honours_a_mask_that_training_never_saw(cases):
    actions, _ = cases["discrete"].policy.predict([0] * 6, action_masks=np.eye(6))
    assert actions.tolist() == [-2, -1, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "observation", "masks", "message"),
    [
        ("sac", np.zeros(4), None, r"shape \(4,\), but the policy takes \(3,\), or \(n, 3\)"),
        ("sac", (np.zeros(3), {}), None, r"obs, info = env.reset\(\)"),
        ("sac", "abc", None, "must be an array of numbers"),
        ("sac", [0, np.nan, 0], None, "nan at index 1"),
        ("sac", [0, 0, 1e39], None, "finite float32"),
        ("sac", np.zeros(3), [1], "applies to discrete actions"),
        ("discrete", 4, None, "from -2 to 3"),
        ("discrete", 0.5, None, "whole number"),
        ("discrete", 0, [1, 1], r"shape \(2,\), not \(1, 6\)"),
        ("discrete", 0, [0] * 6, "allows no action"),
        ("discrete", 0, [0, 1, 2, 3, 4, 5], "only 0 and 1"),
        ("pixels", np.full((4, 5), 0.5), None, "from 0 to 255"),
        ("nested", {}, None, "lacks the key '0'"),
        ("nested", np.zeros(3), None, "must be a dict"),
        ("masked_q", (1, 2, 3), None, "a tuple of 2"),
        ("masked_q", (1, [2, 3]), None, r"\[0\] is one value, but observation\[1\] is a batch"),
    ],
)
def test_refuses_a_wrong_call(cases, name, observation, masks, message):
    with pytest.raises(ValueError, match=message):
        cases[name].policy.predict(observation, action_masks=masks)


def test_loads_a_run_folder(cases, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"policy\.safetensors"):
        Policy.load(tmp_path)
    shutil.copy(cases["td3"].path, tmp_path / "policy.safetensors")
    policy = Policy.load(str(tmp_path))
    assert (policy.algo, policy.env_id, policy.run) == ("td3", "Pendulum-v1", tmp_path)


def rewritten(path, change):
    """Return a file's bytes after change(metadata, manifest), with the checksum mended."""
    whole = path.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    header, data = json.loads(whole[8:end]), whole[end:]
    meta = header["__metadata__"]
    manifest = json.loads(meta["manifest"])
    change(meta, manifest)
    meta["manifest"] = json.dumps(manifest)
    meta["crc32"] = str(zlib.crc32(meta["manifest"].encode() + data))
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def test_refuses_a_file_by_name(folder, tmp_path):
    source, path = folder / "sac.safetensors", tmp_path / "mine.safetensors"
    whole = source.read_bytes()
    for content, message in [
        (b"", "is truncated"),
        (whole[:100], "is truncated"),
        (whole[:-1], "is truncated"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "is damaged .its checksum"),
        (whole.replace(b"Pendulum-v1", b"Pendulum-v2"), "is damaged .its checksum"),
        (b"PK\x03\x04 a model of Stable-Baselines3", "is not a gymbridge policy"),
        (rewritten(source, lambda meta, _: meta.update(format="other")), "is not a gymbridge"),
        (rewritten(source, lambda meta, _: meta.update(format_version="4")), "has format .* 4"),
        (rewritten(source, lambda _, m: m["graph"]["outputs"].update(action=[0])), "is damaged"),
        (rewritten(STORED / "v1.safetensors", lambda _, m: m.update(head="normal")), "is damaged"),
        ((folder / "custom.safetensors").read_bytes(), "holds a custom network"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"mine\.safetensors {message}"):
            Policy.load(path)


STORED = ROOT / "agent" / "testdata"


def test_format_two_still_loads():
    policy = Policy.load(STORED / "v2.safetensors")
    for known in json.loads((STORED / "v2.json").read_bytes()):
        *numbers, choice = known["Observation"]
        action, _ = policy.predict({"angles": numbers, "gear": choice})
        np.testing.assert_allclose(action, known["Action"], atol=1e-5)


@pytest.mark.parametrize("case", json.loads((STORED / "bad_graphs.json").read_bytes()))
def test_refuses_the_graphs_that_go_does(case, tmp_path):
    def change(_, manifest):
        manifest["network"]["graph"]["nodes"] += case["nodes"] * (1 + case.get("repeat", 0))

    path = tmp_path / "bad.safetensors"
    path.write_bytes(rewritten(STORED / "v2.safetensors", change))
    with pytest.raises(ValueError, match="is damaged") as refusal:
        Policy.load(path)
    assert case["message"] in str(refusal.value)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.filterwarnings("error")
@settings(max_examples=800, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(
        ["masked", "masked_atoms", "unbounded", "attention", "padded_convolutions", "gru"]
    ),
    st.randoms(use_true_random=True),
    st.sampled_from([None, -1, 0, 2**70, 1.5, "", "NaN", "-Inf", "1e300", "Box", [], {}, [[]]]),
)
def test_a_wrong_manifest_loads_or_is_refused_by_name(folder, name, random, value):
    def change(_, manifest):
        node, key = random.choice(list(places(manifest)))
        node[key] = value

    path = folder / "changed.safetensors"
    path.write_bytes(rewritten(folder / f"{name}.safetensors", change))
    try:
        Policy.load(path)
    except ValueError as error:
        assert str(error).startswith(f"{path} is damaged")


def test_needs_only_numpy_and_safetensors_and_runs_no_code(folder, tmp_path):
    (tmp_path / "env.py").write_text("raise SystemExit('the env was imported')")
    content = rewritten(folder / "sac.safetensors", lambda _, m: m["env"].update(id="env.py:Env"))
    (tmp_path / "policy.safetensors").write_bytes(content)
    script = f"""
import sys
sys.path.append({str(ROOT / "py")!r})
sys.modules.update(dict.fromkeys(["gymnasium", "msgpack", "websockets", "cloudpickle"]))
import gymbridge
gymbridge.Policy.load(".").predict([1, 0, 0])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
