# Arguments of wandb.init. A CSV log is written whatever these say.
mode: auto # as W&B's own settings say, and offline without a login; or online, offline, disabled
project: ${oc.env:WANDB_PROJECT,sgccca}
entity: null
group: ${oc.env:WANDB_RUN_GROUP,${setup.name}}
tags: []
