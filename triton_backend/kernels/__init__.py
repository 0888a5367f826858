"""The Triton back end, chosen by `backend="triton"`. Edit any of it; nothing needs rebuilding.

- `rules`: how an optimizer moves a weight. Pass one of your own to `train` as `update=`.
- `functions`: the activations, and the matrix product at each precision.
- `stages`: one tile of each stage of a step.
- `programs`: the two kernels that run the stages.
- `plan`: the stages and tile sizes for a shape.
- `stepper`, `training` and `queries`: the launcher.
"""
