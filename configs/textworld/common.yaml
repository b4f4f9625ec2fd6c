# What the four twx recipes share. See docs/benchmarks.md.
rounds: 3
shard_tasks: 100
model:
  dtype: fastest
env:
  factory: plangrad.rollout.environments.textworld:TextWorld
tasks:
  train: textworld:train
eval:
  heldout: textworld:test
agent:
  instructions: Play the game.
  constrained: true
  max_turns: 50
  # A prompt that only grows shares all its tokens with the one before.
  memory_turns: 50
  max_new_tokens: 32
warmstart:
  epochs: 6
collect:
  tasks: 16
  temperature: 1
train:
  batch_size: 2
  # So that a run can be extended by more rounds.
  decay: 0
  # Groups that all win are not worth a pass for the sake of a step or two.
  min_spread: 0.1
