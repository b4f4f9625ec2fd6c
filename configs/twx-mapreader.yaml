extends: textworld/common.yaml
# The warm start leaves little to learn.
rounds: 1
env:
  args: {game: mapreader}
warmstart:
  demonstrations: textworld:mapreader
  epochs: 8
collect:
  tasks: 12
