extends: textworld/common.yaml
env:
  args: {game: mapreader}
warmstart:
  demonstrations: textworld:mapreader
  # Its demonstrations are twice as long as the other games'.
  epochs: 4
collect:
  tasks: 12
