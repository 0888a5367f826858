"""Loads a causal language model and its tokenizer as data: no code of its own runs, and nothing is unpickled."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file  # type: ignore[attr-defined]
from transformers.utils import logging as transformers_logging

from ...._optimizers import SGD, AdamW
from ...._torch import from_torch
from . import ModelError
from .learner import EngineLearner, Learner
from .passages import LONGEST_CONTEXT
from .torch_learner import TorchLearner

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_LONGEST_CAUSE = 300


@dataclass(frozen=True)
class Pretrained:
    """What goes with a model.

    Attributes:
        context: The tokens that it reads at once.
        revision: The hub's commit, or None for a folder.
    """

    tokenizer: transformers.PreTrainedTokenizerBase
    context: int
    revision: str | None


def learner_of(
    model: transformers.PreTrainedModel, context: int, optimizer: SGD | AdamW, threads: int | None
) -> Learner:
    if isinstance(model, transformers.GPT2LMHeadModel):
        with suppress(ValueError):  # a variant that the engine lacks
            return EngineLearner(*from_torch(model, context=context), optimizer, threads)
    return TorchLearner(model, optimizer)


def load(name: str) -> tuple[transformers.PreTrainedModel, Pretrained]:
    """In float32, and with dropout off. `name` is a folder, or else a model on the Hugging Face hub."""
    with _quiet():
        try:
            return _load(name)
        except (ModelError, MemoryError):
            raise
        except Exception as error:  # each library has its own errors for a damaged file
            raise ModelError(f"cannot load the model '{name}': {_one_line(error)}") from error


def _load(name: str) -> tuple[transformers.PreTrainedModel, Pretrained]:
    config_file = _config_file(name)
    _require_plain_config(name, json.loads(config_file.read_bytes()))
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.is_encoder_decoder or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise ModelError(f"'{name}' is a {config.model_type} model, not a causal language model")
    _require_safetensors(name)
    tokenizer = _tokenizer(name)
    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
        name,
        config=config,
        trust_remote_code=False,
        use_safetensors=True,
        attn_implementation="eager",  # a config may name a kernel to fetch from the hub
        dtype=torch.float32,
        output_loading_info=True,
    )
    model, found = loaded
    if missing := sorted(found["missing_keys"]):
        raise ModelError(f"'{name}' is not a whole causal language model: its weights lack {missing[0]}")
    known = model.get_input_embeddings().num_embeddings
    if len(tokenizer) > known:
        raise ModelError(f"the tokenizer of '{name}' has {len(tokenizer)} tokens, but its model knows only {known}")
    positions = getattr(config, "max_position_embeddings", None) or 0
    context = positions if 0 < positions < LONGEST_CONTEXT else LONGEST_CONTEXT
    if _reads_ahead(model, context, known):
        raise ModelError(f"'{name}' is not a causal language model: its predictions depend on later tokens")
    return model, Pretrained(tokenizer, context, None if Path(name).is_dir() else config_file.parent.name)


def _config_file(name: str) -> Path:
    if Path(name).is_file():
        raise ModelError(f"'{name}' is a file, but --model needs a model's folder or its name on the hub")
    try:
        found = _file(name, "config.json")
    except (OSError, ValueError) as error:
        raise ModelError(f"'{name}' is no folder, and the hub gave no such model: {_one_line(error)}") from error
    if found is None and Path(name).is_dir():
        raise ModelError(f"the folder '{name}' is not a model: it has no config.json")
    if found is None:
        raise ModelError(f"'{name}' is no folder, and the hub gave no such model")
    return found


def _file(name: str, file: str) -> Path | None:
    found = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    return None if found is None else Path(found)


def _require_plain_config(name: str, config: dict[str, Any]) -> None:
    if "auto_map" in config and config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ModelError(f"'{name}' needs code of its own, which orderengine never runs")
    if config.get("quantization_config"):
        raise ModelError(f"'{name}' is quantized, but training needs floating-point weights")
    if config.get("transformers_weights", _WEIGHTS) not in (_WEIGHTS, _INDEX):
        raise _not_safetensors(name)


def _require_safetensors(name: str) -> None:
    """Transformers would unpickle a shard that an index names, and ask the hub to convert a model that has none."""
    index = _file(name, _INDEX)
    shards = json.loads(index.read_bytes())["weight_map"].values() if index else []
    if not all(shard.endswith(".safetensors") for shard in shards) or not (index or _file(name, _WEIGHTS)):
        raise _not_safetensors(name)


def _not_safetensors(name: str) -> ModelError:
    return ModelError(f"'{name}' does not keep its weights in {_WEIGHTS} or its shards; pickles are never loaded")


def _tokenizer(name: str) -> transformers.PreTrainedTokenizerBase:
    file = _file(name, "tokenizer_config.json")
    config = json.loads(file.read_bytes()) if file else {}
    # Transformers would put another tokenizer in its place, and say nothing.
    if config.get("auto_map") and not hasattr(transformers, str(config.get("tokenizer_class"))):
        raise ModelError(f"the tokenizer of '{name}' needs code of its own, which orderengine never runs")
    # A book that quotes a special token stays text.
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, split_special_tokens=True)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what Transformers makes of absent files
        raise ModelError(f"'{name}' has no tokenizer; save one beside the model")
    return tokenizer


def _reads_ahead(model: transformers.PreTrainedModel, context: int, known: int) -> bool:
    """Transformers loads encoders such as BERT as causal models too, so only a trial tells."""
    tokens = (known // 2 + torch.arange(min(context, 8))).repeat(2, 1) % known
    tokens[1, 1:] = (tokens[1, 1:] + 1) % known
    with torch.no_grad():
        first, second = model(input_ids=tokens, use_cache=False).logits[:, 0]
    return bool((first - second).abs().max() > 1e-4 * first.abs().max())


def _one_line(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."


@contextmanager
def _quiet() -> Iterator[None]:
    """Leaves only download bars, and those only on a terminal."""
    with ExitStack() as undo:
        undo.enter_context(redirect_stdout(sys.stderr))
        for logger in map(logging.getLogger, ("transformers", "huggingface_hub")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if transformers_logging.is_progress_bar_enabled() and not (sys.stderr and sys.stderr.isatty()):
            undo.callback(transformers_logging.enable_progress_bar)
            transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        yield
