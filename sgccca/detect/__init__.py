"""People in pictures: the detectors, and the resumable run of one over a rig's footage."""
