"""Tunes PPO with Optuna, which stops the poor trials early. It needs optuna."""

import optuna

import gymbridge


def objective(trial: optuna.Trial) -> float:
    def report(event: gymbridge.Event) -> None:
        if event.evaluation is not None:
            trial.report(event.evaluation.eval_return_mean, event.step)
            if trial.should_prune():
                raise optuna.TrialPruned  # train saves the run, and raises this again

    policy = gymbridge.train(
        "ppo",
        "CartPole-v1",
        steps=20_000,
        seed=trial.number,
        eval_every=4000,
        learning_rate=trial.suggest_float("learning_rate", 1e-6, 1e-2, log=True),
        n_epochs=trial.suggest_int("n_epochs", 1, 10),
        callback=report,
        progress=False,
    )
    return float(policy.results["eval_return_mean"])


study = optuna.create_study(
    direction="maximize",
    sampler=optuna.samplers.TPESampler(seed=0),
    pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
)
study.optimize(objective, n_trials=10)

for trial in study.trials:
    print(f"trial {trial.number}: {trial.state.name.lower()} at step {trial.last_step}")
print(f"best return {study.best_value:.1f} with {study.best_params}")
