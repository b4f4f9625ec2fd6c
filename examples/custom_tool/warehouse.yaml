model: {dtype: fastest}
tools: {enabled: [], functions: [warehouse:stock, warehouse:price]}
tasks: {train: tasks.csv}
agent: {max_turns: 2, max_new_tokens: 32}
warmstart: {demonstrations: demonstrations.jsonl, epochs: 4}
collect: {tasks: 64, temperature: 1, stop_at_error: true}
score: {judge: null}
