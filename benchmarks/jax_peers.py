"""The JAX peers. Inputs are on the device and the program is compiled before the clock starts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import orderengine as oe

from .contest import Entry
from .workloads import (
    BETAS,
    DECAY,
    EPS,
    MOMENTUM,
    TARGET_EXAMPLES,
    AnyWorkload,
    Array,
    Inputs,
    TransformerWorkload,
    Workload,
    batches_of,
)

Tree = dict[str, Any]

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "gelu_tanh": jax.nn.gelu,
    "sigmoid": jax.nn.sigmoid,
    "square": jnp.square,
}


def _is_matrix(name: str) -> bool:
    return name.endswith("weight") and not any(kind in name for kind in ("embedding", "positions", "norm"))


def _parameters(workload: AnyWorkload, inputs: Inputs) -> Tree:
    """Matrices are (in, out), as JAX programs keep them."""
    named = workload.net.unflatten(inputs.init)
    return {name: np.ascontiguousarray(value.T) if _is_matrix(name) else value for name, value in named.items()}


def _flatten(workload: AnyWorkload, deltas: Tree) -> Array:
    pieces = []
    for name in workload.net.shapes:
        value = np.asarray(deltas[name])
        pieces.append((value.swapaxes(-1, -2) if _is_matrix(name) else value).reshape(workload.runs, -1))
    return np.concatenate(pieces, axis=1)


def _transformer_logits(workload: TransformerWorkload, weights: Tree, tokens: Any) -> Any:
    take = (weights[name] for name in workload.net.shapes).__next__

    def norm(x: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * take() + take()

    x = (take()[tokens] + take()).reshape(-1, workload.dim)
    sees = np.tri(workload.context, dtype=bool)
    for _ in range(workload.layers):
        q, k, v = (norm(x) @ take() + take()).reshape(*tokens.shape, 3, workload.heads, -1).transpose(2, 0, 3, 1, 4)
        p = jax.nn.softmax(jnp.where(sees, q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5, -jnp.inf))
        x = x + (p @ v).swapaxes(1, 2).reshape(x.shape) @ take() + take()
        x = x + jax.nn.gelu(norm(x) @ take() + take()) @ take() + take()
    return norm(x) @ take()


def _dense_logits(workload: Workload, weights: Tree, x: Any) -> Any:
    if workload.embedding:
        x = weights["embedding.weight"][x].reshape(len(x), -1)
    for layer in range(len(workload.widths) - 1):
        x = ACTIVATIONS[workload.activation](x) if layer else x
        x = x @ weights[f"layers.{layer}.weight"] + weights.get(f"layers.{layer}.bias", 0)
    return x


def _loss(workload: AnyWorkload, weights: Tree, x: Any, y: Any) -> Any:
    z = (
        _dense_logits(workload, weights, x)
        if isinstance(workload, Workload)
        else _transformer_logits(workload, weights, x)
    )
    if workload.net.loss == "mse":
        return jnp.square(z - jax.nn.one_hot(y, z.shape[1])).mean()
    return -(jax.nn.log_softmax(z) * jax.nn.one_hot(y.ravel(), z.shape[1])).sum() / y.size


def _train_one(workload: AnyWorkload, init: Tree, x: Any, y: Any, order: Any) -> Tree:
    def step(state: tuple[Tree, ...], now: tuple[Any, Any]) -> tuple[tuple[Tree, ...], None]:
        weights, *moments = state
        examples, count = now
        direction = gradient = jax.grad(functools.partial(_loss, workload))(weights, x[examples], y[examples])
        rate = workload.lr
        if workload.optimizer == "momentum":
            direction = moments[0] = jax.tree.map(lambda m, g: MOMENTUM * m + g, moments[0], gradient)
        elif workload.optimizer in ("adam", "adamw"):
            if workload.optimizer == "adamw":
                weights = jax.tree.map(lambda w: w * (1 - workload.lr * DECAY), weights)
            moments[0] = jax.tree.map(lambda m, g: BETAS[0] * m + (1 - BETAS[0]) * g, moments[0], gradient)
            moments[1] = jax.tree.map(lambda v, g: BETAS[1] * v + (1 - BETAS[1]) * g * g, moments[1], gradient)
            root = jnp.sqrt(-jnp.expm1(count * np.log(BETAS[1])))
            rate = rate * root / (1 - BETAS[0] ** count)
            direction = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + EPS * root), *moments)
        return (jax.tree.map(lambda w, d: w - rate * d, weights, direction), *moments), None

    zeros = [jax.tree.map(jnp.zeros_like, init)] * {"sgd": 0, "momentum": 1}.get(workload.optimizer, 2)
    counts = jnp.arange(1, workload.steps + 1, dtype=jnp.float32)
    (weights, *_), _ = jax.lax.scan(step, (init, *zeros), (order.reshape(workload.steps, -1), counts))
    deltas: Tree = jax.tree.map(jnp.subtract, weights, init)
    return deltas


def _entry(label: str, workload: AnyWorkload, program: Callable[..., Tree], arguments: Any) -> Entry:
    return Entry(label, lambda: jax.block_until_ready(program(*arguments)), functools.partial(_flatten, workload))


def vmap(workload: AnyWorkload, inputs: Inputs, platform: str = "cpu", precision: str = "highest") -> list[Entry]:
    """`vmap` over a `lax.scan`."""
    jax.config.update("jax_platforms", platform)
    jax.config.update("jax_default_matmul_precision", precision)
    program = jax.jit(jax.vmap(functools.partial(_train_one, workload), in_axes=(None, None, None, 0)))
    arguments = jax.device_put((_parameters(workload, inputs), inputs.x, inputs.y, inputs.orders))
    return [_entry("", workload, program, arguments)]


def stepped(workload: Workload, inputs: Inputs) -> list[Entry]:
    """A jitted `vmap` of one SGD step, called once a step. Its batches are on the device and its weights donated."""
    jax.config.update("jax_platforms", "cpu")

    def step(weights: Tree, x: Any, y: Any) -> tuple[Tree, Any]:
        loss, gradient = jax.value_and_grad(functools.partial(_loss, workload))(weights, x, y)
        return jax.tree.map(lambda w, g: w - workload.lr * g, weights, gradient), loss

    program = jax.jit(jax.vmap(step), donate_argnums=0)
    init = _parameters(workload, inputs)
    spread = jax.jit(
        lambda: jax.tree.map(lambda value: jnp.broadcast_to(value, (workload.runs, *value.shape)) + 0, init)
    )
    batches = jax.device_put(batches_of(workload, inputs))

    def run() -> Any:
        weights = spread()
        for x, y in batches:
            weights, _ = program(weights, x, y)
        return jax.block_until_ready(weights)

    return [Entry("", run, lambda weights: _flatten(workload, jax.tree.map(jnp.subtract, weights, init)))]


@functools.cache
def _one_device_a_core() -> int:
    cores: int = oe.info()["threads"]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", cores)
    return cores


def _on_each_core(workload: AnyWorkload, inputs: Inputs) -> tuple[int, Any]:
    devices = max(count for count in range(1, _one_device_a_core() + 1) if workload.runs % count == 0)
    shared = (_parameters(workload, inputs), inputs.x, inputs.y)
    copies = jax.tree.map(lambda value: np.broadcast_to(value, (devices, *value.shape)), shared)
    return devices, jax.pmap(lambda *values: values)(
        *copies, inputs.orders.reshape(devices, workload.runs // devices, -1)
    )


def tuned(workload: AnyWorkload, inputs: Inputs) -> list[Entry]:
    """`pmap` over one device a core, and on each `lax.map` over a few runs at a time, which stay in cache."""
    devices, arguments = _on_each_core(workload, inputs)

    def on_device(chunk: int, init: Tree, x: Any, y: Any, orders: Any) -> Any:
        train = functools.partial(_train_one, workload, init, x, y)
        return jax.lax.map(train, orders, batch_size=chunk if chunk > 1 else None)

    chunks = sorted({min(chunk, workload.runs // devices) for chunk in (1, 8, 64)})
    return [_entry(f"{n} at a time", workload, jax.pmap(functools.partial(on_device, n)), arguments) for n in chunks]


def _target_after(workload: Workload, stretch: int, factors: Any, init: Tree, x: Any, y: Any, order: Any) -> Any:
    """Under momentum, with a factor for each example's loss. Each stretch of steps is replayed."""

    def weighted_loss(weights: Tree, examples: Any) -> Any:
        picked = jax.nn.log_softmax(_dense_logits(workload, weights, x[examples])) * jax.nn.one_hot(
            y[examples], workload.widths[-1]
        )
        return -(picked.sum(1) * factors[examples]).mean()

    def step(state: tuple[Tree, Tree], examples: Any) -> tuple[tuple[Tree, Tree], None]:
        weights, buffer = state
        buffer = jax.tree.map(lambda m, g: MOMENTUM * m + g, buffer, jax.grad(weighted_loss)(weights, examples))
        return (jax.tree.map(lambda w, m: w - workload.lr * m, weights, buffer), buffer), None

    def steps(state: tuple[Tree, Tree], batches: Any) -> tuple[tuple[Tree, Tree], None]:
        return jax.lax.scan(step, state, batches)

    start = init, jax.tree.map(jnp.zeros_like, init)
    (weights, _), _ = jax.lax.scan(jax.checkpoint(steps), start, order.reshape(-1, stretch, workload.batch))
    return _loss(workload, weights, x[:TARGET_EXAMPLES], y[:TARGET_EXAMPLES])


def influence(workload: Workload, inputs: Inputs) -> list[Entry]:
    """`jax.grad` through a checkpointed `lax.scan`, on one device a core. A stretch of 1 keeps every step's state."""
    _, arguments = _on_each_core(workload, inputs)

    def on_device(stretch: int, init: Tree, x: Any, y: Any, orders: Any) -> Any:
        by_example = jax.grad(functools.partial(_target_after, workload, stretch))
        return jax.lax.map(lambda order: by_example(jnp.ones(len(x)), init, x, y, order), orders)

    def entry(stretch: int) -> Entry:
        program = jax.pmap(functools.partial(on_device, stretch))
        return Entry(
            f"stretches of {stretch}",
            lambda: jax.block_until_ready(program(*arguments)),
            lambda found: np.reshape(found, (workload.runs, -1)),
        )

    return [entry(stretch) for stretch in (1, 5, 20)]
