"""PPO with one shared policy on simple_spread. bench/games.py runs this file as a program."""

import json
import math
import os
import sys
from pathlib import Path
from typing import Any

import torch
from mpe2 import simple_spread_v4

from bench import machine, peers
from bench.ours import Settings
from bench.peers.pytorch import adam_steps

EPISODE_STEPS = 25


class SB3:
    """SuperSuit shows each agent of each copy as one env of a vector."""

    def __init__(self, s: Settings, processes: int) -> None:
        import stable_baselines3
        import supersuit
        from stable_baselines3.common.logger import Logger

        from bench.peers.sb3 import CLIPPED, ROLLOUT, pick, torch_policy

        agents = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
        env = supersuit.concat_vec_envs_v1(agents, s["envs"], processes, "stable_baselines3")
        policy = torch_policy(s) | pick(s, "net_arch") | {"ortho_init": s["init"] == "orthogonal"}
        arguments = pick(s, f"{ROLLOUT} {CLIPPED} gamma learning_rate")
        self.model = stable_baselines3.PPO(
            "MlpPolicy", env, policy_kwargs=policy, device="cpu", **arguments
        )
        self.model.set_logger(Logger(None, []))

    def advance(self, steps: int) -> None:
        self.model.learn(steps, reset_num_timesteps=False, log_interval=None)

    def updates(self) -> tuple[int, int]:
        p = self.model.policy
        return adam_steps(p.optimizer, p.value_net), adam_steps(p.optimizer, p.action_net)

    def close(self) -> None:
        self.model.env.close()


class RLlib:
    """The learner runs in this process, which spares it the copying of each batch."""

    def __init__(self, s: Settings, processes: int) -> None:
        import ray
        from ray.rllib.algorithms.ppo import PPOConfig
        from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
        from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

        ray.init("local", num_cpus=len(machine.CPUS) + 1, num_gpus=0, include_dashboard=False)
        ray.tune.register_env(
            "spread", lambda _: ParallelPettingZooEnv(simple_spread_v4.parallel_env())
        )
        network = DefaultModelConfig(
            fcnet_hiddens=s["net_arch"], fcnet_activation=s["activation_fn"], vf_share_layers=False
        )
        # RLlib adds a masked row wherever an episode or a rollout ends. Minibatches that are as
        # much larger hold as many real rows, and make as many updates, as the other sides' do.
        rows = math.ceil(s["batch_size"] * (1 + 1 / EPISODE_STEPS + 1 / s["n_steps"]))
        config = (
            PPOConfig()
            .environment("spread", disable_env_checking=True)
            .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
            .env_runners(
                num_env_runners=processes,
                num_envs_per_env_runner=s["envs"] // max(processes, 1),
                rollout_fragment_length=s["n_steps"],
            )
            .rl_module(model_config=network)
            .training(
                train_batch_size_per_learner=s["envs"] * s["n_steps"],
                minibatch_size=rows,
                num_epochs=s["n_epochs"],
                lr=s["learning_rate"],
                gamma=s["gamma"],
                lambda_=s["gae_lambda"],
                clip_param=s["clip_range"],
                entropy_coeff=s["ent_coef"],
                vf_loss_coeff=s["vf_coef"],
                vf_clip_param=float("inf"),
                use_kl_loss=False,
                grad_clip=s["max_grad_norm"],
            )
        )
        self.algorithm, self.shutdown = config.build_algo(), ray.shutdown

    def advance(self, steps: int) -> None:
        self.algorithm.train()  # This is one round.

    def updates(self) -> tuple[int, int]:
        optimizer = self.algorithm.learner_group._learner.get_optimizer("shared")
        steps = max((int(state["step"]) for state in optimizer.state.values()), default=0)
        return steps, steps

    def close(self) -> None:
        self.algorithm.stop()
        self.shutdown()


def main(order: dict[str, Any], result: Path) -> None:
    # Ray's env runners then take its default of one thread each.
    torch.set_num_threads(int(os.environ.pop("OMP_NUM_THREADS")))
    kind: Any = {"SB3": SB3, "RLlib": RLlib}[order["peer"]]
    peer = peers._peer = kind(order["settings"], order["processes"])
    peer.advance(order["round"])
    done = [peers._stretch(order["round"], order["seconds"]) for _ in range(order["repeats"])]
    result.write_text(json.dumps([[each.speed for each in done], float(done[0].updates[1])]))
    peer.close()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
