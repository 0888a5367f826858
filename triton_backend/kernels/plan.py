"""Cuts a step into stages and tiles, from the engine's list of operations.

It looks at the shape alone, so that no run's result depends on the others.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from orderengine._network import AnyNetwork, Operation

# What a fused program works on should stay in the caches of one multiprocessor.
_MOST_FUSED_WEIGHTS = 1 << 16
_MOST_FUSED_MULTIPLY_ADDS = 1 << 22
_MOST_FUSED_OPERATIONS = 7  # each is unrolled
_LARGEST_HEAD = 128  # a tile of attention holds whole heads


@dataclass(frozen=True)
class Form:
    """What a job's data and recipe mean for the kernels."""

    context: int = 1
    has_labels: bool = True
    scores_each_position: bool = False
    moments: int = 0
    drops: bool = False
    clips: bool = False
    smooths: bool = False
    has_scales: bool = False
    has_factors: bool = False


@dataclass(frozen=True)
class Units:
    """Where one of the program's values lies in a run's signals. Each array is (rows, width)."""

    rows: int = 0
    width: int = 0
    positions: int = 1  # the rows of one example
    values: int = 0
    slopes: int = 0
    errors: int = 0
    activation: str = "identity"  # that is folded into the products on either side


@dataclass(frozen=True)
class Tensor:
    offset: int = 0  # in the flat weights
    size: int = 0  # 0 if there is none
    scales: int = 0  # where a run's signals have its lr_scale and its decay_scale


@dataclass(frozen=True)
class Stage:
    """Work whose tiles are independent. Each tile fills (tile_rows, tile_columns) of the result."""

    kind: str = ""
    operation: str = ""
    before: Units = Units()
    after: Units = Units()
    skip: Units = Units()
    weight: Tensor = Tensor()
    bias: Tensor = Tensor()
    tied_heads: tuple[tuple[Units, Units], ...] = ()  # the inputs and outputs of those that share an embedding's table
    kept: int = 0  # where the forward pass leaves a few numbers a row
    activation: str = "identity"
    eps: float = 0
    heads: int = 1
    causal: bool = False
    layer: int = 0
    dropout: float = 0
    tile_rows: int = 1
    tile_columns: int = 1
    tile_depth: int = 1
    tiles_across: int = 1
    tiles: int = 1
    needs_barrier: bool = True  # before the next stage of the same program

    @property
    def head_count(self) -> int:
        return len(self.tied_heads)

    @property
    def head_size(self) -> int:
        return self.after.width // self.heads

    @property
    def score_scale(self) -> float:
        return 1 / math.sqrt(self.head_size)

    @property
    def dropped_draws(self) -> int:
        """Out of 2^24."""
        return int(self.dropout * 2**24)

    @property
    def kept_scale(self) -> float:
        return 1 / (1 - self.dropout)

    def cut(self, kind: str, rows: int, columns: int, depth: int = 1, tallest: int = 64) -> Stage:
        tall, wide = _side(rows, tallest), _side(columns, 64)
        across = -(-columns // wide)
        tiling = {"tile_rows": tall, "tile_columns": wide, "tile_depth": _side(depth, 32), "tiles_across": across}
        return replace(self, kind=kind, tiles=-(-rows // tall) * across, **tiling)  # type: ignore[arg-type]

    def by_unit(self, kind: str) -> Stage:
        return self.cut(kind, self.after.rows, self.after.width)

    def by_whole_rows(self, kind: str) -> Stage:
        cut = self.by_unit(kind)
        return replace(cut, tiles=cut.tiles // cut.tiles_across, tiles_across=1)

    def by_whole_columns(self, kind: str) -> Stage:
        cut = self.by_unit(kind)
        return replace(cut, tiles=cut.tiles_across)

    def by_head(self, kind: str) -> Stage:
        if self.head_size > _LARGEST_HEAD:
            raise ValueError(f"the triton back end takes heads of at most {_LARGEST_HEAD} units; use backend 'cuda'")
        wide = _side(self.head_size, _LARGEST_HEAD)
        tall = _side(self.after.positions, 32 if wide <= 64 else 16)
        across, whole_heads = -(-self.after.positions // tall), self.after.rows // self.after.positions * self.heads
        return replace(
            self, kind=kind, tile_rows=tall, tile_columns=wide, tiles_across=across, tiles=whole_heads * across
        )

    def by_stretch(self, kind: str, size: int) -> Stage:
        return self.cut(kind, -(-size // 64), 64)


@dataclass(frozen=True)
class Model:
    """What every stage is compiled for. Places in the signals are -1 for what a job doesn't need."""

    batch: int
    context: int
    params: int
    signals: int  # floats a run
    loss: str
    loss_tiles: int
    has_labels: bool
    scores_each_position: bool
    vocabulary: int
    moments: int
    task: str  # "learn", "score" or "predict"
    precision: str
    has_scales: bool
    has_factors: bool
    smoothing: int
    clip_norm: int
    gradient: int
    squares: int
    square_tiles: int


@dataclass(frozen=True)
class Plan:
    model: Model
    stages: tuple[Stage, ...]
    kernel: str
    tensors: tuple[Tensor, ...]
    outputs: Units
    operations: float  # the useful ones of an example

    @property
    def stage_count(self) -> int:
        return len(self.stages)


def _side(count: int, largest: int) -> int:
    """A power of two, and no less than tl.dot takes."""
    return max(16, min(largest, 1 << (count - 1).bit_length()))


class _Planner:
    def __init__(self, net: AnyNetwork, batch: int, form: Form) -> None:
        self.signals, self._batch, self._form = 0, batch, form
        self.operations = net._operations(form.context)
        sizes = [math.prod(shape) for shape in net.shapes.values()]
        scales = self.take(2 * len(sizes))
        self.tensors = [Tensor(sum(sizes[:index]), size, scales + 2 * index) for index, size in enumerate(sizes)]
        self.units = {0: self._units(1, net._shape.features, None)}
        for op in self.operations:
            if op.output not in self.units:
                self.units[op.output] = self._output_of(op)
        for op in reversed(self.operations):  # these pass their errors back where they lie
            if op.kind == "flatten" or (op.kind == "residual" and op.input != op.output):
                self.units[op.input] = replace(self.units[op.input], errors=self.units[op.output].errors)
        self.plain_stages = [self._stage_of(op) for op in self.operations]

    def take(self, floats: int) -> int:
        start = self.signals
        self.signals += -(-floats // 32) * 32
        return start

    def _units(self, positions: int, width: int, activation: str | None) -> Units:
        rows = self._batch * positions
        values, errors = self.take(rows * width), self.take(rows * width)
        slopes = self.take(rows * width if activation else 0)
        return Units(rows, width, positions, values, slopes, errors, activation or "identity")

    def _output_of(self, op: Operation) -> Units:
        units = self._units(self._form.context if op.per_position else 1, op.width, op.folded_activation)
        return replace(units, values=self.units[op.input].values) if op.kind == "flatten" else units

    def _stage_of(self, op: Operation) -> Stage:
        after, context = self.units[op.output], self._form.context
        if op.kind == "embedding" and not op.per_position:  # flattened at once, which is the same memory
            after = replace(after, rows=after.rows * context, width=after.width // context, positions=context)
        weight, bias = (self.tensors[index] if index >= 0 else Tensor() for index in (op.weight, op.bias))
        kept = {"attention": op.heads, "layer_norm": 2, "rms_norm": 2}.get(op.kind, 0) * after.rows
        return Stage(
            operation=op.kind,
            before=self.units[op.input],
            after=after,
            skip=self.units.get(op.skip, Units()),
            weight=weight,
            bias=bias,
            kept=self.take(kept),
            activation=op.activation or "identity",
            eps=op.eps,
            heads=op.heads or 1,
            causal=op.causal,
            layer=op.layer,
            dropout=op.p if self._form.drops else 0,
        )


def _forward(stage: Stage, tallest: int) -> list[Stage]:
    match stage.operation:
        case "linear" | "tied_head":
            return [stage.cut("forward", stage.after.rows, stage.after.width, stage.before.width, tallest)]
        case "embedding":
            return [stage.by_unit("embed")]
        case "positions":
            return [stage.by_unit("add_positions")]
        case "layer_norm" | "rms_norm":
            return [stage.by_whole_rows("norm_forward")]
        case "attention":
            return [stage.by_head("attention_forward")]
        case "activation" | "gated" | "dropout":
            return [stage.by_unit("units_forward")]
        case "residual":
            return [] if stage.before == stage.after else [stage.by_unit("units_forward")]
        case "flatten":
            return []
    raise ValueError(f"the triton back end lacks the layer {stage.operation!r}; use backend 'cuda'")


def _backward(stage: Stage, tallest: int) -> list[Stage]:
    match stage.operation:
        case "linear" | "tied_head":
            return [stage.cut("backward", stage.before.rows, stage.before.width, stage.after.width, tallest)]
        case "layer_norm" | "rms_norm":
            return [stage.by_whole_rows("norm_backward")]
        case "attention":
            return [stage.by_head("attention_backward")]
        case "residual":
            return [stage.by_unit("units_backward")] if stage.before == stage.after else []
        case "flatten":
            return []
    return [stage.by_unit("units_backward")]


def _update(stage: Stage, heads: list[Stage]) -> list[Stage]:
    rows, width = stage.after.rows, stage.after.width
    match stage.operation:
        case "linear":
            return [stage.cut("update", width, stage.before.width, rows)]
        case "tied_head" if stage.bias.size:
            return [replace(stage, weight=Tensor()).cut("update", width, 1, rows)]
        case "embedding":
            tied = replace(stage, tied_heads=tuple((head.before, head.after) for head in heads))
            return [tied.cut("update_embedding", stage.weight.size // width, width, rows)]
        case "positions":
            return [stage.cut("update_positions", stage.after.positions, width)]
        case "layer_norm" | "rms_norm":
            return [stage.by_whole_columns("norm_update")]
    return []


def _side_by_side(stages: list[Stage]) -> list[Stage]:
    """For stages that each write their own weights, which no other reads."""
    return [*(replace(stage, needs_barrier=False) for stage in stages[:-1]), stages[-1]]


def make_plan(net: AnyNetwork, batch: int, task: str, form: Form, *, precision: str, kernel: str) -> Plan:
    planner = _Planner(net, batch, form)
    plain, outputs = planner.plain_stages, planner.units[max(planner.units)]
    operations = sum(op.operations * planner.units[op.output].positions for op in planner.operations)
    if kernel == "auto":
        uses = net.n_params * max(units.rows for units in planner.units.values())
        is_small = net.n_params <= _MOST_FUSED_WEIGHTS and uses <= _MOST_FUSED_MULTIPLY_ADDS
        kernel = "fused" if is_small and len(plain) <= _MOST_FUSED_OPERATIONS else "tiled"
    tallest = 128 if kernel == "tiled" and precision != "ieee" else 64

    loss, square = Stage(after=outputs).by_whole_rows("loss"), Stage().by_stretch("square", net.n_params)
    stages = [] if net._shape.vocabulary else [Stage(after=planner.units[0]).by_unit("gather")]
    stages += [each for stage in plain for each in _forward(stage, tallest)]
    stages += [loss] if task != "predict" else []
    if task == "learn":
        passing_back = [stage for stage, op in zip(plain, planner.operations, strict=True) if op.passes_back]
        stages += [each for stage in reversed(passing_back) for each in _backward(stage, tallest)]
        heads = [stage for stage in plain if stage.operation == "tied_head"]
        stages += _side_by_side([each for stage in plain for each in _update(stage, heads)])
    if form.clips:
        moves = [Stage(weight=tensor).by_stretch("move_clipped", tensor.size) for tensor in planner.tensors]
        stages += [square, *_side_by_side(moves)]

    sizes = {"smoothing": form.smooths, "clip_norm": form.clips, "gradient": form.clips * net.n_params}
    sizes["squares"] = form.clips * square.tiles
    places: dict[str, Any] = {name: planner.take(size) if size else -1 for name, size in sizes.items()}
    if max(planner.signals, net.n_params) >= 2**31:
        raise ValueError("the triton back end takes fewer than 2^31 weights and signals a run; use backend 'cuda'")
    model = Model(
        batch=batch,
        context=form.context,
        params=net.n_params,
        signals=planner.signals,
        loss=net.loss,
        loss_tiles=loss.tiles,
        has_labels=form.has_labels,
        scores_each_position=form.scores_each_position,
        vocabulary=net._shape.vocabulary,
        moments=form.moments,
        task=task,
        precision=precision,
        has_scales=form.has_scales,
        has_factors=form.has_factors,
        square_tiles=square.tiles,
        **places,
    )
    return Plan(model, tuple(stages), kernel, tuple(planner.tensors), outputs, operations)
