"""From videos to people: the steps of `sgccca run`, each kept on disk and done only once.

`step` says what a step is, `running` lists the steps and does them, and each has its own module.
"""

from sgccca.workflow.folder import RunOptions
from sgccca.workflow.running import Workflow
from sgccca.workflow.step import Result, Step, StepError

__all__ = ["Result", "RunOptions", "Step", "StepError", "Workflow"]
