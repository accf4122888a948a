"""The frame-by-frame viewer of people, which the pages of a rig and of a run both hold.

Its input is a `Recording` whose table also has these columns:

    group                the boxes of one person in one frame share a number; -1 if left out
    cluster              what the user's table calls that group
    confidence           from 0 to 1, or NaN
    ground_x, ground_y   metres in the user's ground frame, or NaN
    rival, rival_score   optional: the other group that the box scores best with, or -1
    track                optional: the person's name over all frames
    label                optional: the true person's name; empty for a false box
"""
