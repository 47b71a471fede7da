"""PyTorch on a GPU: Stable-Baselines3 as it is, and its update alone as a CUDA graph."""

import importlib.metadata
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bench.ours import BenchError, Settings
from bench.peers import sb3


def describe() -> str:
    if not torch.cuda.is_available():
        raise BenchError("this Python's PyTorch finds no CUDA device")
    version = importlib.metadata.version("stable-baselines3")
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, SB3 {version}"


def build(s: Settings) -> Any:
    torch.backends.cudnn.benchmark = True
    torch.distributions.Distribution.set_default_validate_args(False)
    return {"dqn": sb3.DQN, "sac": sb3.SAC}[s["algo"]](s).model


def seconds(work: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work(*args, **kwargs)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def time_training(model: Any, updates: int, repeats: int) -> tuple[list[float], list[float]]:
    """Returns each stretch's updates a second of `train`, and its env steps a second in all."""
    train, spent = model.train, list[float]()
    model.train = lambda **kwargs: spent.append(seconds(train, **kwargs))
    steps, update_speeds, step_speeds = updates * model.train_freq.frequency, [], []
    for _ in range(1 + repeats):
        spent.clear()
        whole = seconds(model.learn, steps, reset_num_timesteps=False, log_interval=None)
        update_speeds.append(len(spent) / sum(spent))
        step_speeds.append(steps / whole)
    return update_speeds[1:], step_speeds[1:]


def time_graph(model: Any, updates: int, repeats: int) -> list[float]:
    """Replays one update on one batch: no sampling, no transfers and no waiting for results."""
    batch = model.replay_buffer.sample(model.batch_size)
    update = (dqn_update if hasattr(model, "q_net") else sac_update)(model, batch)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            update()
    with torch.cuda.graph(graph, stream=stream):
        update()

    def stretch() -> None:
        for _ in range(updates):
            graph.replay()

    return [updates / seconds(stretch) for _ in range(1 + repeats)][1:]


def minimizer(parameters: Any) -> Callable[[Any], None]:
    parameters = list(parameters)
    adam = torch.optim.Adam(parameters, 1e-4, fused=True, capturable=True)

    def minimize(loss: Any) -> None:
        adam.zero_grad()
        loss.backward(inputs=parameters)
        adam.step()

    return minimize


def dqn_update(model: Any, b: Any) -> Callable[[], None]:
    minimize = minimizer(model.q_net.parameters())

    def update() -> None:
        with torch.no_grad():
            best = model.q_net_target(b.next_observations).amax(1, keepdim=True)
        q = model.q_net(b.observations).gather(1, b.actions)
        minimize(functional.mse_loss(q, b.rewards + (1 - b.dones) * model.gamma * best))

    return update


def sac_update(model: Any, b: Any) -> Callable[[], None]:
    actor, critic, target = model.actor, model.critic, model.critic_target
    log_alpha = torch.zeros(1, device=model.device, requires_grad=True)
    step_alpha, step_critic, step_actor = map(
        minimizer, ([log_alpha], critic.parameters(), actor.parameters())
    )

    def update() -> None:
        action, log_prob = actor.action_log_prob(b.observations)
        alpha = log_alpha.detach().exp()
        step_alpha(-(log_alpha * (log_prob.detach() + model.target_entropy)).mean())
        with torch.no_grad():
            next_action, next_log_prob = actor.action_log_prob(b.next_observations)
            soft = torch.min(*target(b.next_observations, next_action))
            y = b.rewards + (1 - b.dones) * model.gamma * (soft - alpha * next_log_prob[:, None])
        step_critic(sum(functional.mse_loss(q, y) for q in critic(b.observations, b.actions)) / 2)
        step_actor((alpha * log_prob[:, None] - torch.min(*critic(b.observations, action))).mean())
        with torch.no_grad():
            torch._foreach_lerp_(list(target.parameters()), list(critic.parameters()), model.tau)

    return update
