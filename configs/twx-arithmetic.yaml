extends: textworld/common.yaml
# The warm start leaves little to learn.
rounds: 1
env:
  args: {game: arithmetic}
warmstart:
  demonstrations: textworld:arithmetic
collect:
  tasks: 24
