"""Prints parity_replay.json: DQN and C51 with dueling, prioritised replay and hindsight.

python -B make_parity_replay.py > parity_replay.json
"""

import json
import math

import torch
from make_parity import ENVS, HIDDEN, OBS, ROWS, Case, stack, uniform
from torch.nn import functional as F

ACTIONS, BUFFER = 3, 16
SUPPORT = "n_atoms=4 v_min=-1 v_max=3"
BY_PRIORITY = f"prioritized_replay=true buffer_size={BUFFER} learning_rate=0.02"
CASES = [
    ("dqn", "dueling=true double_q=true learning_rate=0.02"),
    ("c51", f"dueling=true {SUPPORT} learning_rate=0.02"),
    ("dqn+prioritized", BY_PRIORITY),
    ("dqn+prioritized", f"{BY_PRIORITY} prioritized_replay_alpha=0.9 loss=huber n_steps=2"),
    ("c51+prioritized", f"{BY_PRIORITY} {SUPPORT}"),
    ("dqn+her", "her=true batch_size=10 n_steps=3 gamma=0.8 learning_rate=0.02"),
]


class QNet:
    """Gives rows × actions × atoms. Its layers lie end to end in one vector."""

    def __init__(self, case, key, atoms):
        self.atoms, self.dueling = atoms, getattr(case.cfg, "dueling", False)
        (wide, narrow), outputs = HIDDEN, ACTIONS * atoms
        self.shapes = [(OBS, wide), (wide, narrow), (narrow, outputs)]
        if self.dueling:
            self.shapes[2:2] = [(wide, narrow), (narrow, atoms)]
        start = uniform(case.rng, sum((i + 1) * o for i, o in self.shapes), 0.8)
        self.params = torch.tensor(start, requires_grad=True)
        case.out["start"][key], case.weights[key] = start, self.params

    def layer(self, index, x):
        i, o = self.shapes[index]
        flat = self.params.split([(i + 1) * o for i, o in self.shapes])[index]
        return x @ flat[: i * o].view(i, o) + flat[i * o :]

    def __call__(self, x):
        x = self.layer(0, x).relu()
        if not self.dueling:
            return self.layer(2, self.layer(1, x).relu()).view(-1, ACTIONS, self.atoms)
        value = self.layer(3, self.layer(1, x).relu())[:, None]
        advantages = self.layer(4, self.layer(2, x).relu()).view(-1, ACTIONS, self.atoms)
        return value + advantages - advantages.mean(1, keepdim=True)


def rest_of_episode(case, row):
    steps = case.tape[row % ENVS][row // ENVS :]
    ends = [i for i, step in enumerate(steps) if step["terminated"] or step["truncated"]]
    return steps[: ends[0] + 1] if ends else steps


def summed(case, steps):
    """Returns the n-step transition that begins with the first of the steps."""
    reward, discount = 0, 1
    for last in steps[: case.cfg.n_steps]:
        reward += discount * last["reward"]
        discount *= case.cfg.gamma * (not last["terminated"])
        if last["terminated"]:
            break
    first = {key: steps[0][key] for key in ("obs", "action")}
    return last | first | dict(reward=float(reward), discount=float(discount))


def relabelled(step, goal):
    """An observation is (achieved, desired, other). The task ends within 1 of the goal."""
    distance = abs(step["next"][0] - goal)
    own_distance = abs(step["next"][0] - step["obs"][1])
    crashed = step["terminated"] and own_distance >= 1
    reward = -distance + crashed * (step["reward"] + own_distance)
    seen = {key: [step[key][0], goal, step[key][2]] for key in ("obs", "next")}
    return step | seen | dict(reward=reward, terminated=crashed or distance < 1)


def hindsight_batches(case, updates):
    """Notes in noise which step gave each goal (-1 for none), and in next_noise of how many."""
    for _ in range(updates):
        drawn, rows = dict(rows=case.rng.sample(range(ROWS), 10), noise=[], next_noise=[]), []
        for row in drawn["rows"]:
            steps = rest_of_episode(case, row)
            source = case.rng.randrange(len(steps)) if case.rng.random() < 0.8 else -1
            drawn["noise"].append(source)
            drawn["next_noise"].append(len(steps))
            if source >= 0:
                steps = [relabelled(step, steps[source]["next"][0]) for step in steps]
            rows.append(summed(case, steps))
        case.out["batches"].append(drawn)
        yield stack(rows)


def prioritized_batches(case, updates, priorities):
    """Notes in noise the uniform numbers that choose the rows. The run is at its end, so β is 1."""
    for _ in range(updates):
        dice = [round(case.rng.uniform(0, 0.99), 2) + 0.003 for _ in range(10)]
        chances = priorities / priorities.sum()
        rows = torch.searchsorted(chances.cumsum(0), torch.tensor(dice))
        case.out["batches"].append(dict(noise=dice))
        batch = stack([summed(case, rest_of_episode(case, row)) for row in rows.tolist()])
        weights = 1 / (ROWS * chances[rows])
        batch.rows, batch.weights = rows, weights / weights.max()
        yield batch


def errors_of(case, online, target, b):
    """Returns each row's loss, its error and its value."""
    cfg, rows = case.cfg, torch.arange(len(b.obs))
    chooser, taken = online if cfg.double_q else target, online(b.obs)[rows, b.action[:, 0]]
    if online.atoms == 1:
        best = chooser(b.next)[..., 0].masked_fill(~b.next_mask, -math.inf).argmax(1)
        q, y = taken[:, 0], b.reward + b.discount * target(b.next)[rows, best, 0].detach()
        return (
            (F.mse_loss if cfg.loss == "mse" else F.smooth_l1_loss)(q, y, reduction="none"),
            q - y,
            q,
        )
    z = torch.linspace(cfg.v_min, cfg.v_max, cfg.n_atoms)
    best = (chooser(b.next).softmax(2) @ z).masked_fill(~b.next_mask, -math.inf).argmax(1)
    p = target(b.next)[rows, best].softmax(1).detach()
    moved = (b.reward[:, None] + b.discount[:, None] * z).clamp(cfg.v_min, cfg.v_max)
    shares = (1 - (moved[:, None, :] - z[:, None]).abs() / (z[1] - z[0])).clamp(0, 1)
    losses = F.cross_entropy(taken, (shares * p[:, None, :]).sum(2), reduction="none")
    return losses, losses, taken.softmax(1) @ z


def run(name, changes):
    algo, _, feature = name.partition("+")
    case = Case(algo, "masked", changes)
    case.out["algo"], atoms = name, getattr(case.cfg, "n_atoms", 1)
    online, target = (QNet(case, key, atoms) for key in ("agent.params", "q.target"))
    optimizer, priorities = case.adam(online.params), (torch.arange(BUFFER) < ROWS).double()
    batches = {
        "": case.batches(2),
        "prioritized": prioritized_batches(case, 3, priorities),
        "her": hindsight_batches(case, 3),
    }
    for b in batches[feature]:
        losses, errors, values = errors_of(case, online, target, b)
        loss = (getattr(b, "weights", 1) * losses).mean()
        case.log(td_loss=loss, q_values=values.mean())
        case.step(optimizer, loss, "q")
        if feature == "prioritized":
            alpha = getattr(case.cfg, "prioritized_replay_alpha", 0.6)
            priorities[b.rows] = (errors.detach().abs() + 1e-6) ** alpha
            case.gradients["priorities"] = priorities
    return json.dumps(case.result(), separators=(",", ":"))


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    print('{"cases":[', ",\n".join(run(*case) for case in CASES), "]}", sep="\n")
