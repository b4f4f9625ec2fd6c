# Learns on two CPU cores with no key. The values were tuned on the dev split.
rounds: 4
shard_tasks: 100
tasks:
  dev: almanac:dev
tools:
  max_output_chars: 400
agent:
  max_turns: 5
  max_new_tokens: 48
warmstart:
  demonstrations: almanac:demonstrations
collect:
  tasks: 64
score:
  judge: google/flan-t5-small
eval:
  candidates: 2
