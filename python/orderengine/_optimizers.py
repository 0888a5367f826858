"""One class for each optimizer. `Optimizer` tells of the keywords that all take."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from ._convert import flag
from ._optimizer_base import AnySchedule, Optimizer, Scales, several
from ._per_run import PerRun, optional, per_run

_BETAS = "the pair (beta1, beta2)"


class SGD(Optimizer, kind="sgd"):
    """Stochastic gradient descent, as `torch.optim.SGD` without dampening."""

    momentum: PerRun
    nesterov: bool

    def __init__(
        self,
        lr: ArrayLike = 1e-3,
        momentum: ArrayLike = 0,
        nesterov: bool = False,
        weight_decay: ArrayLike = 0,
        *,
        schedule: AnySchedule = None,
        clip_norm: ArrayLike | None = None,
        lr_scale: Scales = None,
        decay_scale: Scales = None,
    ) -> None:
        self._set(
            *(schedule, clip_norm, lr_scale, decay_scale),
            lr=per_run(lr, "lr"),
            momentum=per_run(momentum, "momentum"),
            nesterov=flag(nesterov, "nesterov"),
            weight_decay=per_run(weight_decay, "weight_decay"),
        )


class Adam(Optimizer, kind="adam"):
    """Adam, as `torch.optim.Adam`: `weight_decay` is added to the gradient. Each of `betas` may be an array."""

    betas: tuple[PerRun, PerRun]
    eps: PerRun

    def __init__(
        self,
        lr: ArrayLike = 1e-3,
        betas: tuple[ArrayLike, ArrayLike] = (0.9, 0.999),
        eps: ArrayLike = 1e-8,
        weight_decay: ArrayLike = 0,
        *,
        schedule: AnySchedule = None,
        clip_norm: ArrayLike | None = None,
        lr_scale: Scales = None,
        decay_scale: Scales = None,
    ) -> None:
        self._set(
            *(schedule, clip_norm, lr_scale, decay_scale),
            lr=per_run(lr, "lr"),
            betas=several(betas, "betas", _BETAS, 2),
            eps=per_run(eps, "eps"),
            weight_decay=per_run(weight_decay, "weight_decay"),
        )


class AdamW(Adam, kind="adamw", family="adam"):
    """AdamW, as `torch.optim.AdamW`: `weight_decay` shrinks the weights directly."""

    def __init__(
        self,
        lr: ArrayLike = 1e-3,
        betas: tuple[ArrayLike, ArrayLike] = (0.9, 0.999),
        eps: ArrayLike = 1e-8,
        weight_decay: ArrayLike = 0.01,
        *,
        schedule: AnySchedule = None,
        clip_norm: ArrayLike | None = None,
        lr_scale: Scales = None,
        decay_scale: Scales = None,
    ) -> None:
        super().__init__(
            lr,
            betas,
            eps,
            weight_decay,
            schedule=schedule,
            clip_norm=clip_norm,
            lr_scale=lr_scale,
            decay_scale=decay_scale,
        )


class RMSprop(Optimizer, kind="rmsprop"):
    """As `torch.optim.RMSprop`. Its moments are the momentum buffer, the mean square and, centred, the mean."""

    alpha: PerRun
    eps: PerRun
    momentum: PerRun
    centered: bool

    def __init__(
        self,
        lr: ArrayLike = 1e-2,
        alpha: ArrayLike = 0.99,
        eps: ArrayLike = 1e-8,
        weight_decay: ArrayLike = 0,
        momentum: ArrayLike = 0,
        centered: bool = False,
        *,
        schedule: AnySchedule = None,
        clip_norm: ArrayLike | None = None,
        lr_scale: Scales = None,
        decay_scale: Scales = None,
    ) -> None:
        self._set(
            *(schedule, clip_norm, lr_scale, decay_scale),
            lr=per_run(lr, "lr"),
            alpha=per_run(alpha, "alpha"),
            eps=per_run(eps, "eps"),
            weight_decay=per_run(weight_decay, "weight_decay"),
            momentum=per_run(momentum, "momentum"),
            centered=flag(centered, "centered"),
        )


class Muon(Optimizer, kind="muon"):
    """`torch.optim.Muon` for the hidden matrices, though in the run's own dtype, and AdamW for every other tensor.

    The hidden matrices are those of all linear and attention layers but the output layer.

    Args:
        adjust_lr_fn: None or `"original"`, or `"match_rms_adamw"`, with which AdamW's rates suit both.
        betas, adamw_eps: AdamW's, which shares `weight_decay` and the schedule.
        adamw_lr: AdamW's rate; by default `lr`.
    """

    momentum: PerRun
    nesterov: bool
    ns_coefficients: tuple[PerRun, PerRun, PerRun]
    eps: PerRun
    ns_steps: PerRun
    adjust_lr_fn: str | None
    betas: tuple[PerRun, PerRun]
    adamw_eps: PerRun
    adamw_lr: PerRun | None

    def __init__(
        self,
        lr: ArrayLike = 1e-3,
        weight_decay: ArrayLike = 0.1,
        momentum: ArrayLike = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[ArrayLike, ArrayLike, ArrayLike] = (3.4445, -4.775, 2.0315),
        eps: ArrayLike = 1e-7,
        ns_steps: ArrayLike = 5,
        adjust_lr_fn: str | None = None,
        *,
        betas: tuple[ArrayLike, ArrayLike] = (0.9, 0.999),
        adamw_eps: ArrayLike = 1e-8,
        adamw_lr: ArrayLike | None = None,
        schedule: AnySchedule = None,
        clip_norm: ArrayLike | None = None,
        lr_scale: Scales = None,
        decay_scale: Scales = None,
    ) -> None:
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn is {adjust_lr_fn!r}, but must be None, 'original' or 'match_rms_adamw'")
        vars(self)["adjust_lr_fn"] = adjust_lr_fn
        self._set(
            *(schedule, clip_norm, lr_scale, decay_scale),
            lr=per_run(lr, "lr"),
            weight_decay=per_run(weight_decay, "weight_decay"),
            momentum=per_run(momentum, "momentum"),
            nesterov=flag(nesterov, "nesterov"),
            ns_coefficients=several(ns_coefficients, "ns_coefficients", "the three numbers (a, b, c)", 3),
            eps=per_run(eps, "eps"),
            ns_steps=per_run(ns_steps, "ns_steps", counts=True),
            betas=several(betas, "betas", _BETAS, 2),
            adamw_eps=per_run(adamw_eps, "adamw_eps"),
            adamw_lr=optional(adamw_lr, "adamw_lr"),
        )

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"match_rms_adamw": self.adjust_lr_fn == "match_rms_adamw"}


class Lion(Optimizer, kind="lion"):
    """Lion (Chen et al. 2023): each weight moves by `lr`, against the sign of a blend of its momentum and gradient."""

    betas: tuple[PerRun, PerRun]

    def __init__(
        self,
        lr: ArrayLike = 1e-4,
        betas: tuple[ArrayLike, ArrayLike] = (0.9, 0.99),
        weight_decay: ArrayLike = 0,
        *,
        schedule: AnySchedule = None,
        clip_norm: ArrayLike | None = None,
        lr_scale: Scales = None,
        decay_scale: Scales = None,
    ) -> None:
        self._set(
            *(schedule, clip_norm, lr_scale, decay_scale),
            lr=per_run(lr, "lr"),
            betas=several(betas, "betas", _BETAS, 2),
            weight_decay=per_run(weight_decay, "weight_decay"),
        )
