# One Slurm job for each run of a sweep: -m hydra/launcher=slurm hydra.launcher.partition=NAME.
defaults:
  - submitit_slurm

gpus_per_node: ${trainer.devices}
tasks_per_node: ${trainer.devices} # one process for each GPU
cpus_per_task: 4
mem_gb: 16
timeout_min: 720
