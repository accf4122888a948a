metrics:
  _target_: sgccca.lightning_modules.callbacks.MetricsLogger
  families: ${metrics}
