"""Runs a method's loss as one compiled graph, where that pays or is asked for."""

from collections.abc import Callable
from typing import Any

import torch
from lightning import Trainer
from torch import Tensor

from sgccca.errors import InputError, require_choice, warn
from sgccca.methods import Method

Loss = Callable[[Any], dict[str, Tensor]]

_WORTH_TRACING = 2_000  # steps; tracing takes a few seconds
_TRIALS = 3  # a CUDA graph is warmed up, recorded and then replayed


def training_loss(method: Method, trainer: Trainer, asked: str | bool) -> Loss:
    """`method.loss`, compiled as the setting `compile` asks. Its batches then have one shape.

    `auto` captures the step as a CUDA graph, which replays the same kernels without Python between
    them. On a CPU compiling takes longer than it saves.
    """
    data = trainer.datamodule  # type: ignore[attr-defined]
    backend = asked
    if asked == "auto":
        backend = data.can_fix_shapes and _capture_pays(trainer) and "cudagraphs"
    if backend is False:
        return method.loss
    backends = torch.compiler.list_backends(exclude_tags=())
    if backend not in backends:
        require_choice("compile", str(backend), ["auto", "false", *torch.compiler.list_backends()])
    if not data.can_fix_shapes:
        raise InputError(f"the batches of method {method.name} vary in shape", "use compile=false")

    data.fix_shapes()
    graph = torch.compile(method.loss, fullgraph=True, dynamic=False, backend=str(backend))

    def compiled(examples: Any) -> dict[str, Tensor]:
        torch.compiler.cudagraph_mark_step_begin()
        return {name: term.clone() for name, term in graph(examples).items()}  # a replay overwrites

    try:
        _try_out(compiled, method, trainer, data.collate([0]))
    except Exception as error:  # each stage of each backend has its own kinds
        reason = str(error).strip().partition("\n")[0]
        cause = f"the training step cannot be compiled with {backend} ({reason})"
        if asked != "auto":
            raise InputError(cause, "use compile=false") from error
        warn(f"{cause}, so it runs uncompiled", lasting=False)
        return method.loss
    return compiled


def _capture_pays(trainer: Trainer) -> bool:
    """A replay reuses the gradients' memory, so they cannot be kept or shared between steps."""
    alone = trainer.world_size == trainer.accumulate_grad_batches == 1
    long = trainer.estimated_stepping_batches >= _WORTH_TRACING
    return trainer.strategy.root_device.type == "cuda" and alone and long


def _try_out(loss: Loss, method: Method, trainer: Trainer, examples: Any) -> None:
    """Compiling is lazy, so this brings its failures forward. It changes no weight."""
    weights = [weight for weight in method.parameters() if weight.requires_grad]
    examples = trainer.strategy.batch_to_device(examples)
    for _ in range(_TRIALS):
        with trainer.precision_plugin.forward_context():
            terms = loss(examples)
        torch.autograd.grad(list(terms.values()), weights, allow_unused=True)
