"""`sgccca live`: streams go through the pipeline's loop, and events come out.

`monitor` turns instants into events, `store` keeps them and the state, `mqtt` publishes them, and
`session` joins these to the cameras.
"""
