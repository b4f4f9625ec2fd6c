# Learns on two CPU cores with no key. The values were tuned on the dev split: see docs/results.md.
shard_tasks: 200
model:
  dtype: fastest
tools:
  max_output_chars: 400
agent:
  max_turns: 5
  max_new_tokens: 48
  concurrency: 512
warmstart:
  demonstrations: almanac:demonstrations
  epochs: 6
  learning_rate: 8e-4
collect:
  tasks: 256
  # At temperature 1 this small model writes much junk, whose gradient drowns the signal. Equal
  # samples cost nothing in the tree, so a larger group buys the exploration back.
  temperature: 0.75
  group_size: 16
score:
  judge: google/flan-t5-small
train:
  learning_rate: 2.5e-4
  decay: 0.6
  batch_size: 3
  average: step
  step_credit: 1
  divide_by_spread: true
  min_spread: 0.5  # Only groups with both outcomes are worth their time here.
  # These three let fifty updates on one collection go far without losing good actions.
  taper: true
  clip_high: 4
  skip_dead_ends: true
  reference: round  # With more rounds, this saves a pass over the data.
