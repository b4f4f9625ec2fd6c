# Word problems (Patel et al. 2021), each answered by one calculation: see docs/benchmarks.md.
# plangrad run svamp tasks.folder=DIR, where DIR holds the two files that are named below.
rounds: 6
shard_tasks: 500
model:
  dtype: fastest
env:
  factory: plangrad.rollout.environments.word_problem:WordProblem
tasks:
  # The first twentieth is left out, to tune on.
  train: &train {path: mawps-asdiv-a_train.csv, part: [0.05, 1]}
agent:
  constrained: true
  instructions: Solve the problem.
  reply_rules: ""
  max_turns: 1
  max_new_tokens: 32
warmstart:
  # These are the only equations that are read.
  demonstrations: {<<: *train, part: [0.1, 0.12]}
  limit: 32
  epochs: 2
collect:
  tasks: 355
  group_size: 16
  temperature: 1
train:
  decay: 0.45
  batch_size: 4
  reference: round
eval:
  suite: null
  heldout: SVAMP.json
