# The same recipe for a cluster. Start it with scripts/train.slurm, and bring your own tasks.
# It has never run on a GPU, so its sizes and learning rates are untuned first guesses.
rounds: 8
shard_tasks: 16
model:
  name: Qwen/Qwen2.5-7B-Instruct
  lora_rank: 32
  dtype: bfloat16
  max_tokens: 16384
  activation_checkpointing: true
tasks:
  dev: almanac:dev
agent:
  max_new_tokens: 256
collect:
  tasks: 1024
  revisit: 0.25
score:
  judge: Qwen/Qwen2.5-1.5B-Instruct
train:
  learning_rate: 2e-5
  batch_size: 64
