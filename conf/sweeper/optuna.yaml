# @package hydra.sweeper
# Read with hydra/sweeper=optuna, which by itself would minimise the objective.
direction: ${training.mode}imize
