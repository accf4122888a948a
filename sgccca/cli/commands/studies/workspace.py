"""Publish the W&B workspace that lays the metric families side by side.

It needs a W&B login and wandb-workspaces. Each call adds a saved view, and changes no other.
"""

from argparse import ArgumentParser, Namespace

from sgccca.cli.output import Outcome
from sgccca.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", required=True, help="the W&B user or team")
    add("--project", default="sgccca", help="as logger.project; default sgccca")
    add("--name", default="Metric families", help="of the saved view")


def run(arguments: Namespace) -> Outcome:
    from sgccca.lightning_modules import wandb_mode

    try:
        from sgccca.experiment.wandb_workspace import workspace
    except ImportError as error:
        cause = f"the workspace library cannot be imported ({error})"
        raise InputError(cause, "run pip install --upgrade wandb-workspaces") from error
    if wandb_mode("auto") != "online":
        raise InputError(
            "nobody is logged in to W&B, or its settings keep it offline",
            "run wandb login and wandb online; or use sgccca report, which needs no account",
        )
    try:
        url = workspace(arguments.entity, arguments.project, arguments.name).save().url
    except Exception as error:  # the library passes on whatever its transport raises
        fix = "check the connection, --entity and --project; the project needs a first run"
        raise InputError(f"W&B did not take the workspace ({error})", fix) from error
    return Outcome({"url": url}, f"The workspace is at {url}")
