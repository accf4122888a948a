# Arguments of lightning.Trainer. Add any other with a plus: +trainer.gradient_clip_val=1.
max_epochs: 200
accelerator: auto # a CUDA GPU if there is one, else the CPU
devices: 1
strategy: auto
precision: 32-true
deterministic: warn
check_val_every_n_epoch: 1
enable_progress_bar: true
