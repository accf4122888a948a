_target_: examples.own_tracker.Nearest
reach: 1.0
