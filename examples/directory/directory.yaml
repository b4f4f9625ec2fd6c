rounds: 2
model: {dtype: fastest}
agent: {program: directory:solve, max_new_tokens: 16}
tasks: {train: {path: tasks.csv, part: [0, 0.45]}}
eval: {heldout: {path: tasks.csv, part: [0.6, 1]}}
warmstart: {demonstrations: demonstrations.jsonl, epochs: 4}
collect: {tasks: 64, temperature: 1}
train: {batch_size: 2}
