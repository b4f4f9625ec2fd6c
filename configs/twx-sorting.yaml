extends: textworld/common.yaml
rounds: 4
env:
  args: {game: sorting}
warmstart:
  demonstrations: textworld:sorting
# Most groups all win, so each of the others gets an update, and some get a second try.
collect:
  revisit: 0.25
train:
  batch_size: 1
