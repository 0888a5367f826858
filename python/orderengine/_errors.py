"""The package's own exceptions."""


class BackendUnavailable(RuntimeError):
    """The back end or instruction set that was asked for can't run here. The message says why, and what to do."""
