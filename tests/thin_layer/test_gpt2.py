"""`from_torch` on Transformers' GPT-2 classes, against the modules themselves."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import orderengine as oe
from orderengine import nn

VOCABULARY, POSITIONS = 300, 12
TOKENS = np.random.default_rng(0).integers(1, VOCABULARY, (3, POSITIONS + 1))
X, Y = TOKENS[:, :-1], TOKENS[:, 1:]


def gpt2(kind="GPT2LMHeadModel", **settings):
    """With weights so large that no layer is negligible."""
    sizes = {"vocab_size": VOCABULARY, "n_positions": POSITIONS, "n_embd": 16, "n_layer": 2, "n_head": 2}
    model = getattr(transformers, kind)(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, **settings))
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(0, 0.4, generator=generator)
    return model.double().eval()


def outputs_of(model, x=X):
    return model(torch.tensor(x))[0].detach().numpy()


@pytest.mark.parametrize(
    ("kind", "settings", "is_transformer"),
    [
        ("GPT2LMHeadModel", {}, True),
        ("GPT2LMHeadModel", {"tie_word_embeddings": False, "n_inner": 24, "activation_function": "relu"}, True),
        ("GPT2LMHeadModel", {"layer_norm_epsilon": 0.1, "activation_function": "gelu"}, False),
        ("GPT2LMHeadModel", {"activation_function": "swish"}, True),
        ("GPT2Model", {}, False),
        ("GPT2ForTokenClassification", {"num_labels": 5}, False),
        ("GPT2ForSequenceClassification", {"num_labels": 3, "pad_token_id": 0}, True),
    ],
)
def test_outputs_agree(kind, settings, is_transformer):
    model = gpt2(kind, **settings)
    net, weights = oe.from_torch(model)
    ours, theirs = oe.predict(net, weights, X)[0], outputs_of(model)
    assert (ours[:, -1] if theirs.ndim == 2 else ours) == pytest.approx(theirs, abs=1e-9)
    assert (isinstance(net, oe.Transformer), net.n_params) == (is_transformer, model.num_parameters())


def test_training_agrees():
    model = gpt2()
    net, weights = oe.from_torch(model)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    for example in range(3):
        logits = model(torch.tensor(X[[example]])).logits[0]
        torch.nn.functional.cross_entropy(logits, torch.tensor(Y[example])).backward()
        optimizer.step()
        optimizer.zero_grad()
    result = oe.train(net, oe.Dataset(X, Y), [0, 1, 2], init=weights, optimizer=oe.AdamW(0.01), dtype="float64")
    assert result.deltas[0] == pytest.approx(oe.from_torch(model)[1] - weights, abs=1e-8)


def test_a_shorter_context_leaves_out_positions():
    net, weights = oe.from_torch(model := gpt2(), context=5)
    assert oe.predict(net, weights, X[:, :5])[0] == pytest.approx(outputs_of(model, X[:, :5]), abs=1e-9)


@pytest.mark.parametrize("context", [POSITIONS, 5])
def test_weights_go_back_into_the_model(context):
    net, weights = oe.from_torch(model := gpt2(), context=context)
    moved, x = weights + np.random.default_rng(0).normal(0, 0.1, weights.shape), X[:, :context]
    oe.to_torch(net, moved, into=model)
    assert outputs_of(model, x) == pytest.approx(oe.predict(net, moved, x)[0], abs=1e-9)
    with pytest.raises(ValueError, match=r"a weight of shape \(64, 16\), it has a weight of shape \(24, 16\)"):
        oe.to_torch(net, moved, into=gpt2(n_inner=24))


def test_training_mode_keeps_each_dropout_and_the_module_is_left_alone():
    model, random_state = gpt2(embd_pdrop=0.1, attn_pdrop=0.2, resid_pdrop=0.3).train(), torch.get_rng_state()
    model.transformer.h[1].eval()
    modes = [part.training for part in model.modules()]
    net, _ = oe.from_torch(model)
    assert net.layers[2:4] == (
        nn.Dropout(0.1),
        nn.Residual([nn.LayerNorm(16), nn.Attention(16, 2, dropout=0.2), nn.Dropout(0.3)]),
    )
    assert net.layers[5] == nn.Residual([nn.LayerNorm(16), nn.Attention(16, 2)])
    assert [part.training for part in model.modules()] == modes
    assert torch.equal(torch.get_rng_state(), random_state)
    assert oe.from_torch(gpt2().train())[0] == oe.Transformer(
        VOCABULARY, POSITIONS, dim=16, heads=2, layers=2, tied=True, dropout=0.1
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_other_types_become_float32(dtype):
    model = gpt2().to(dtype)
    net, weights = oe.from_torch(model)
    assert weights.dtype == np.float32
    assert oe.predict(net, weights, X)[0] == pytest.approx(outputs_of(model.double()), abs=1e-4)


class Logits(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.inner, self.factor = gpt2(), factor

    def forward(self, ids):
        return self.factor * self.inner(ids).logits


def test_a_wrapper_is_seen_through():
    assert np.array_equal(oe.from_torch(Logits(1))[1], oe.from_torch(gpt2())[1])


def test_frozen_parameters_are_named():
    model = gpt2()
    model.transformer.wpe.requires_grad_(False)
    with pytest.warns(UserWarning, match=r"lr_scale=\{'1.positions.weight': 0\}") as warned:
        oe.from_torch(model)
    assert warned[0].filename == __file__


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda: gpt2(scale_attn_weights=False), {}, "scale_attn_weights=False"),
        (lambda: gpt2(scale_attn_by_inverse_layer_idx=True), {}, "scale_attn_by_inverse_layer_idx=True"),
        (lambda: gpt2(add_cross_attention=True), {}, "add_cross_attention=True"),
        (lambda: gpt2(activation_function="mish"), {}, "the activation 'mish'"),
        (lambda: gpt2("GPT2ForQuestionAnswering"), {}, "'qa_outputs.weight' is no part of GPT-2"),
        (lambda: gpt2("GPT2DoubleHeadsModel"), {}, "'multiple_choice_head.summary.weight' is no part"),
        (lambda: gpt2().to("meta"), {}, "must hold real weights"),
        (lambda: Logits(2), {}, "outputs differ"),
        (gpt2, {"context": 13}, "only 12 positions"),
    ],
)
def test_what_the_layers_lack_is_named(make, options, cause):
    with pytest.raises(ValueError, match=f"module can't become a network: .*{cause}"):
        oe.from_torch(make(), **options)


def test_a_step_needs_less_memory_than_its_logits():
    program = """
import re, numpy as np, orderengine as oe
net = oe.Transformer(50_257, 64, dim=8, heads=1, layers=1, tied=True)
tokens = np.random.default_rng(0).integers(50_257, size=(48, 65))
data = oe.Dataset(tokens[:, :-1], tokens[:, 1:])
result = oe.train(net, data, range(48), init=net.init(0, "gpt2"), optimizer=oe.AdamW(), batch_size=48, held_out=data)
print(result.loss.item(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    loss, peak_kib = map(float, subprocess.check_output([sys.executable, "-c", program]).split())
    assert loss == pytest.approx(np.log(50_257), abs=0.01)
    assert peak_kib * 1024 < 48 * 64 * 50_257 * 4 / 3
