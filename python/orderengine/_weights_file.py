"""Weights and their network in one safetensors file. docs/formats.md defines the format."""

from __future__ import annotations

import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _convert
from ._convert import Array
from ._files import replacing
from ._layered import as_plain_data, from_plain_data
from ._network import MLP, AnyNetwork, checked_network
from ._state import FilePath

FORMAT_VERSION = 2
_MLP_VERSION = 1  # so that releases which know no other network read an MLP's file
# One key, since safetensors writes several in a random order, and the same weights should give the same bytes.
_KEY = "orderengine.weights"
_TYPES: dict[str, np.dtype[Any]] = {"F32": _convert.FLOAT32, "F64": _convert.FLOAT64}


def checked_weights(net: AnyNetwork, weights: object) -> Array:
    """`(P,)` or `(runs, P)` for this network: float64 if they were, and otherwise float32."""
    params = checked_network(net).n_params
    array = _convert.numbers(weights, "weights")
    if array.ndim not in (1, 2) or array.shape[-1] != params or not array.size:
        raise ValueError(f"weights has shape {array.shape}, but must be ({params},) or (runs, {params}) for this net")
    return array if array.dtype == _convert.FLOAT64 else _convert.floats(array, _convert.FLOAT32, "weights")


def save_weights(path: FilePath, net: AnyNetwork, weights: ArrayLike) -> None:
    """Writes `(P,)` or `(runs, P)` weights and their network as safetensors, with the names of `net.shapes`.

    After any failure the file is the old one or the new one.
    """
    from safetensors import SafetensorError  # noqa: PLC0415
    from safetensors.numpy import save_file  # noqa: PLC0415

    name, flat = os.fsdecode(path), checked_weights(net, weights)
    tensors = {part: np.ascontiguousarray(view) for part, view in net.unflatten(flat).items()}
    version = _MLP_VERSION if isinstance(net, MLP) else FORMAT_VERSION
    header = {"version": version, "net": as_plain_data(net), "crc32": _checksum(flat)}
    try:
        with replacing(name) as draft:
            draft.touch()
            usual_mode = draft.stat().st_mode  # safetensors would leave the file to its owner alone
            save_file(tensors, draft, {_KEY: json.dumps(header)})
            draft.chmod(usual_mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    except SafetensorError as error:
        raise OSError(f"cannot write {name!r}: {error}") from None


def load_weights(path: FilePath) -> tuple[AnyNetwork, Array]:
    """The network and weights that `save_weights` wrote, in their shape and type.

    A truncated, corrupt, foreign or newer file is a `ValueError`.
    """
    from safetensors import SafetensorError, safe_open  # noqa: PLC0415

    name = os.fsdecode(path)
    with Path(name).open("rb") as start:  # which raises Python's usual errors
        if start.read(4) == b"\x89OES":
            raise ValueError(f"{name!r} is a state file; State.load(path).weights are its weights")
    try:
        with safe_open(name, framework="numpy") as file:
            net, checksum = _read_header(file.metadata() or {})
            weights = _read_tensors(file, net)
        if _checksum(weights) != checksum:
            raise ValueError("is corrupt: its weights don't match their checksum")
    except SafetensorError as error:
        raise ValueError(f"{name!r} is truncated, corrupt or not a safetensors file: {error}") from None
    except ValueError as error:
        raise ValueError(f"{name!r} {error}") from None
    return net, weights


def _checksum(weights: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(weights, weights.dtype.newbyteorder("<")).data)


def _read_header(metadata: dict[str, str]) -> tuple[AnyNetwork, object]:
    if _KEY not in metadata:
        raise ValueError("was not written by save_weights; load it into its PyTorch module, and call from_torch")
    try:
        header = json.loads(metadata[_KEY])
        version = _convert.integer(header["version"], "version", 1)
        if version <= FORMAT_VERSION:
            return from_plain_data(header["net"]), header["crc32"]
    except KeyError as error:
        raise ValueError(f"has corrupt metadata: {error} is missing") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"has corrupt metadata: {error}") from None
    raise ValueError(
        f"has format version {version}, but this release reads up to {FORMAT_VERSION}; upgrade orderengine"
    )


def _read_tensors(file: Any, net: AnyNetwork) -> Array:
    """Nothing is allocated until the shapes agree, so the file's size bounds the memory."""
    if odd := set(file.keys()) ^ set(net.shapes):
        cause = "is missing" if min(odd) in net.shapes else "is no part of its network"
        raise ValueError(f"is inconsistent: the tensor {min(odd)!r} {cause}")
    name, shape = next(iter(net.shapes.items()))
    first = file.get_slice(name)
    runs, kind = tuple(first.get_shape()[: -len(shape)]), first.get_dtype()
    if len(runs) > 1 or 0 in runs or kind not in _TYPES:
        raise ValueError(f"holds {kind} weights for runs of shape {runs}, but must hold F32 or F64 for one run or more")
    for part, shape in net.shapes.items():
        tensor = file.get_slice(part)
        found, wanted = f"{tensor.get_dtype()} {tuple(tensor.get_shape())}", f"{kind} {runs + shape}"
        if found != wanted:
            raise ValueError(f"is inconsistent: the tensor {part!r} is {found}, but its network needs {wanted}")
    weights = np.empty((*runs, net.n_params), _TYPES[kind])
    for part, view in net.unflatten(weights).items():
        view[...] = file.get_tensor(part)
    return weights
