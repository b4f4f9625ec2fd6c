# Every stage with the real models, on so little data that it shows only that they work.
extends: quickstart
rounds: 1
tasks:
  dev: null
agent:
  max_turns: 3
warmstart:
  limit: 8
  epochs: 2
collect:
  tasks: 6
  group_size: 4
train:
  min_spread: 0
eval:
  limit: 8
