"""The protocol of `orderengine commute` on a pretrained causal language model. Private to the command.

`loading` and `torch_learner` import PyTorch and Transformers, so import them only when a model is asked for.
"""


class ModelError(ValueError):
    """A model can't be used. The message names it and gives the cause."""
