extends: textworld/common.yaml
env:
  args: {game: twc}
warmstart:
  demonstrations: textworld:twc
