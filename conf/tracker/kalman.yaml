# The baseline, on a method's groups as they are. If both thresholds are null, validation chooses.
_target_: sgccca.tracking.kalman.KalmanTracker
min_score: null # a group whose best box scores less is left out
min_rank: null # a quantile of each camera's scores; a group below it only continues a track
gate: 1.5 # metres
error: 0.3 # metres
acceleration: 0.5 # m²/s³
hits: 3 # instants that a track needs to count
