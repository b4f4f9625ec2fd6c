# Learns the way through a maze from mostly random episodes, of which none goes all the way from
# a far corner to the goal. See docs/benchmarks.md.
model:
  dtype: fastest
env:
  factory: plangrad.rollout.environments.maze:Maze
tasks:
  train: maze:logged
agent:
  instructions: Find the goal in the maze.
  memory_turns: 0
  max_turns: 100
  max_new_tokens: 16
  # The first reply that is no move fails the episode.
  patience: 1
collect:
  planner: random
  action_weights: plangrad.rollout.environments.maze:mostly_random
  group_size: 1
score:
  # The maze charges for its moves itself.
  step_quality: 0
  efficiency: 0
train:
  algorithm: iql
  learning_rate: 1.5e-3
  batch_size: 2
  epochs: 16
  decay: 1
eval:
  heldout: maze:starts
  samples: 32
  score_scale: [[-101, 0], [-83, 50], [-6.84, 100]]
