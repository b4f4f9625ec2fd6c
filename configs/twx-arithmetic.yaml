extends: textworld/common.yaml
rounds: 1
env:
  args: {game: arithmetic}
warmstart:
  demonstrations: textworld:arithmetic
collect:
  tasks: 24
