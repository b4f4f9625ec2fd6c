extends: textworld/common.yaml
env:
  args: {game: sorting}
warmstart:
  demonstrations: textworld:sorting
