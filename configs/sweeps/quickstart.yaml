# A W&B sweep, and not a recipe: see docs/report.md. Trials are ranked on the dev split, which
# takes the suite's place, so that neither the suite nor the held-out set is tuned on.
project: plangrad
method: bayes
run_cap: 12
metric:
  # W&B ranks a trial by a key's highest value, and only the final checkpoint logs this one.
  name: final/suite_accuracy
  goal: maximize
parameters:
  train.learning_rate:
    distribution: log_uniform_values
    min: 5.0e-5
    max: 1.0e-3
  train.kl:
    values: [0, 0.01, 0.05]
  collect.temperature:
    values: [0.6, 0.75, 1.0]
# The agent expands its own macros before it sets WANDB_RUN_ID, so a shell has to read that.
command:
  - sh
  - -c
  - exec plangrad run "$@" "out=runs/sweep/$WANDB_RUN_ID"
  - trial
  - quickstart
  - eval.suite=almanac:dev
  - eval.heldout=null
  - ${args_no_hyphens}
