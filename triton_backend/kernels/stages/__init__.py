"""One tile of each stage of a step, in a file for each kind of operation.

A stage is a function of (tile, A, M, S): the tile's number, one run's `Arrays`, and the plan's `Model` and `Stage`. It
leads from the units S.before, h, to the units S.after, and d is the gradient of the loss at a unit's input. A row that
isn't scored has errors of zero, and so adds to no gradient.
"""
