# Bodies that explain the boxes of all cameras. It needs a calibration.
_target_: sgccca.tracking.default.BodyTracker
appearance: true # use the boxes' features, where they have any
sway: 0.04 # metres by which a body is off its path
personal_space: 0.35 # metres between two people's axes, below which they rarely are
arrivals: 0.01 # the share of the people who are new in each second
method_weight: 0.3 # log-odds for two boxes of one body, if the method grouped them
