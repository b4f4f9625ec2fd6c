# The last stage of scripts/no-demonstrations, which takes the base model to a planner on its own
# episodes alone. See docs/training.md.
rounds: 3
model:
  dtype: fastest
tasks:
  # In the other families the base model is almost never right.
  train: {path: "almanac:train", families: [lookup, arithmetic, unanswerable]}
tools:
  enabled: [search, calculator]
  search_hits: 1
  max_output_chars: 120
agent:
  constrained: true
  action_format: json
  pattern: router
  instructions: Answer the question.
  # The base model would copy "its input" from the format's own description into most replies.
  reply_rules: First call search or calculator. Then answer with the result.
  max_new_tokens: 30
  concurrency: 512
collect:
  tasks: 24
  group_size: 10
  temperature: 0.8
  revisit: 0.25
score:
  judge: null
train:
  learning_rate: 3.0e-4
  batch_size: 1
