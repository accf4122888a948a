# Arguments of wandb.init. A CSV log is written whatever these say.
mode: auto # online when logged in, else offline; or online, offline, disabled
project: sgccca
entity: null
group: ${setup.name}
tags: []
