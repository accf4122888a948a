"""The filter of the default tracker: which bodies there are, and which box each of them makes.

`filter.follow` names the steps of one instant. `sensor` is the measurement model, `matching` shares
out the boxes, and `births` adds and removes bodies. They are compiled, and work on `records`;
`stream` feeds them.
"""
