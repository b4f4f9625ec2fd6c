"""Records the gradient of each update. As a script, it does so under `accelerate launch`."""

import sys
from pathlib import Path

import torch
from transformers import TrainerCallback, TrainingArguments

from plangrad import processes
from plangrad.config import Config, ModelConfig, TrainConfig
from plangrad.train.algorithms import choose_algorithm
from plangrad.train.critic import Critic
from plangrad.train.harness import trainer_arguments
from plangrad.train.trainer import PlannerTrainer
from plangrad.train.trajectories import Decision, Trajectory, Update
from plangrad.train.updates import UpdateFiles, fill_in
from tests import tiny


def uneven_updates():
    """Rows of 2, 5, 20 and 60 tokens; then a lone step, which leaves a second rank idle."""

    def episode(length, total):
        sample = tiny.sample([4, 5, 6 + length], [7 + n % 5 for n in range(length)])
        step = Decision(state="s", reward=0, sample=sample)
        return Trajectory(total=total, correct=True, steps=(step,))

    first = tuple(map(episode, (2, 5, 20, 60), (1, 0, 0, 0.5)))
    return [Update(groups=(first,)), Update(groups=((episode(3, 1),),))]


def record(name, folder, algorithm, max_tokens=None):
    """For each update: the planner's gradient, the critic's, and the learning rate."""
    model = ModelConfig(name=name, max_tokens=max_tokens)
    config = Config(model=model, train=TrainConfig(algorithm=algorithm))
    lm = tiny.adapted(model)
    files = UpdateFiles(Path(folder, algorithm), 2)
    processes.on_main(lambda: [files.write(*item) for item in enumerate(uneven_updates())])
    fill_in(files, lambda: lm, ["start_logprobs", "reference_logprobs", "features"], "frozen")
    critic = Critic(torch.linspace(-1, 1, 98).view(2, 49), 1e-3) if algorithm == "ppo" else None
    rows = []

    class Recorder(TrainerCallback):
        def on_optimizer_step(self, args, state, control, optimizer, **kwargs):
            planner = [p.grad.flatten() for p in lm.model.parameters() if p.requires_grad]
            moment = (
                [critic.optimizer.state[critic.weight]["exp_avg"].flatten() * 10] if critic else []
            )
            rate = torch.tensor([optimizer.param_groups[0]["lr"] * 1e3])
            rows.append(torch.cat([*planner, *moment, rate]))

    settings = trainer_arguments(config, Path(folder)) | {"save_strategy": "no"}
    arguments = TrainingArguments(
        **settings, max_steps=2, learning_rate=1e-2, optim="sgd", max_grad_norm=1e9
    )
    trainer = PlannerTrainer(lm, arguments, files, choose_algorithm(config.train), critic, (1, 0))
    trainer.add_callback(Recorder())
    trainer.train()
    return torch.stack(rows)


if __name__ == "__main__":
    _, name, folder = sys.argv
    found = {algorithm: record(name, folder, algorithm, 70) for algorithm in ("grpo", "ppo")}
    torch.save(found, Path(folder, f"rank-{processes.rank()}-of-{processes.count()}.pt"))
    processes.leave()
