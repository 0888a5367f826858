"""Networks beyond the MLP come from PyTorch as tutorials write them, and go back."""

import math
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

import orderengine as oe
from orderengine import nn as layers

VOCABULARY, CONTEXT, DIM, HEADS = 11, 5, 8, 2
SIZE = DIM // HEADS


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)  # more only spin on tensors this small


def later(length):
    return torch.ones(length, length, dtype=torch.bool).triu(1)


def split_heads(x):
    return x.view(*x.shape[:2], HEADS, SIZE).transpose(1, 2)


def fused(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def explicit(hide=lambda scores, mask: scores.masked_fill(mask, -math.inf), scale=SIZE**-0.5, axis=-1):
    return lambda q, k, v: hide(q @ k.transpose(-2, -1) * scale, later(q.size(2))).softmax(axis) @ v


def by_einsum(q, k, v):
    scores = torch.einsum("nhqd,nhkd->nhqk", [q / torch.sqrt(torch.tensor(4.0)), k])
    scores.masked_fill_(later(q.size(2)), -1e20)
    return torch.einsum("n h q l, n h l d -> n q h d", torch.softmax(scores, dim=3), v).permute(0, 2, 1, 3)


class JointAttention(nn.Module):
    def __init__(self, mix=fused, bias=True, interleaved=False, out_bias=True):
        super().__init__()
        self.qkv, self.out = nn.Linear(DIM, 3 * DIM, bias), nn.Linear(DIM, DIM, out_bias)
        self.mix, self.interleaved = mix, interleaved

    def forward(self, x):
        batch, length, dim = x.size()
        if self.interleaved:
            q, k, v = self.qkv(x).reshape(batch, length, HEADS, 3 * SIZE).permute(0, 2, 1, 3).chunk(3, dim=-1)
        else:
            q, k, v = map(split_heads, self.qkv(x).split(dim, dim=2))
        return self.out(self.mix(q, k, v).transpose(1, 2).contiguous().view(batch, length, dim))


class SeparateAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.out, self.value, self.key, self.query = (nn.Linear(DIM, DIM) for _ in range(4))
        self.register_buffer("seen", torch.ones(CONTEXT, CONTEXT).tril()[None, None])
        self.drop = nn.Dropout(0.25)

    def forward(self, x):
        length = x.shape[1]
        scores = torch.matmul(split_heads(self.query(x)), split_heads(self.key(x)).mT) / math.sqrt(SIZE)
        self.kept = F.softmax(scores.masked_fill(self.seen[:, :, :length, :length] == 0, float("-inf")), dim=-1)
        self.entropy = -(self.kept * self.kept.log()).nansum()
        return self.out((self.drop(self.kept) @ split_heads(self.value(x))).transpose(1, 2).flatten(2))


class HeadByHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.ModuleList(nn.Linear(DIM, SIZE) for _ in "qkv") for _ in range(HEADS))
        self.out = nn.Linear(DIM, DIM)

    def forward(self, x):
        mixed = []
        for query, key, value in self.heads:
            scores = query(x) @ key(x).transpose(1, 2) * SIZE**-0.5
            mixed.append(scores.masked_fill(later(x.size(1)), -math.inf).softmax(-1) @ value(x))
        return self.out(torch.cat(mixed, dim=-1))


class StockAttention(nn.Module):
    """Its positions come first, and it asks for the probabilities, as is the default."""

    def __init__(self, transposes=True, **options):
        super().__init__()
        self.attention, self.transposes = nn.MultiheadAttention(DIM, HEADS, **options), transposes

    def forward(self, x):
        x = x.transpose(0, 1) if self.transposes else x
        mixed, _ = self.attention(x, x, x, attn_mask=later(len(x)))
        return mixed.transpose(0, 1) if self.transposes else mixed


class WrittenGelu(nn.Module):
    def forward(self, x):
        return 0.5 * x * (1 + torch.tanh(torch.sqrt(torch.tensor(2 / math.pi)) * (x + 0.044715 * torch.pow(x, 3))))


class WrittenRMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x):
        wide = x.float() if x.dtype == torch.float32 else x
        return self.gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).type_as(x)


class WrittenLayerNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x):
        variance = x.var(dim=-1, keepdim=True, unbiased=False)
        return (x - x.mean(2, keepdim=True)) / torch.sqrt(variance + 1e-5) * self.gain + self.shift


class Block(nn.Module):
    def __init__(self, attention, norm, activation):
        super().__init__()
        self.norms, self.attention = nn.ModuleList([norm(DIM), norm(DIM)]), attention()
        self.mixer = nn.Sequential(nn.Linear(DIM, 4 * DIM), activation(), nn.Linear(4 * DIM, DIM))

    def forward(self, x):
        x = x + self.attention(self.norms[0](x))
        return self.mixer(self.norms[1](x)) + x


class GPT(nn.Module):
    def __init__(self, attention=JointAttention, norm=nn.LayerNorm, activation=WrittenGelu, tied=False, **steps):
        super().__init__()
        self.head = nn.Linear(DIM, VOCABULARY, bias=False)
        self.tokens, self.positions = nn.Embedding(VOCABULARY, DIM), nn.Embedding(CONTEXT, DIM)
        self.blocks = nn.Sequential(*(Block(attention, norm, activation) for _ in range(2)))
        self.norm, self.steps = norm(DIM), steps
        if tied:
            self.tokens.weight = self.head.weight

    def forward(self, ids, targets=None):
        _, length = ids.shape
        assert length <= CONTEXT, "too long"
        x = self.steps.get("first", lambda x: x)(self.tokens(ids))
        x = self.norm(self.blocks(x + self.positions(torch.arange(length, device=ids.device))))
        logits = self.head(self.steps.get("last", lambda x: x)(x))
        return logits, None if targets is None else F.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Encoder(nn.Module):
    def __init__(self, causal=True, positions=CONTEXT, dropout=0.0, **options):
        super().__init__()
        self.tokens, self.causal = nn.Embedding(VOCABULARY, DIM), causal
        self.positions = nn.Parameter(torch.randn(1, positions, DIM)) if positions else None
        layer = nn.TransformerEncoderLayer(DIM, HEADS, 12, dropout, batch_first=True, **options)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(DIM, VOCABULARY)

    def forward(self, ids):
        x, length = self.tokens(ids), ids.size(1)
        if self.positions is not None:
            x += self.positions[:, :length]
        mask = nn.Transformer.generate_square_subsequent_mask(length, dtype=x.dtype) if self.causal else None
        return self.head(self.encoder(x, mask))


def assert_same_training(module, net, weights, context=CONTEXT):
    """A step of SGD leads both sides to the same outputs, so the weights' order and the gradients are right."""
    module.double().eval()
    x = torch.randint(VOCABULARY, (6, context)) if net._shape.vocabulary else torch.randn(6, 4, dtype=torch.float64)

    def outputs():
        given = module(x)
        return (given[0] if isinstance(given, tuple) else given).squeeze(1)

    y = torch.randint(outputs().shape[-1], outputs().shape[:-1])
    F.cross_entropy(outputs().flatten(0, -2), y.flatten()).backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    settings = {"init": weights.astype(np.float64), "optimizer": oe.SGD(0.1), "batch_size": 6, "dtype": "float64"}
    trained = oe.train(net, oe.Dataset(x.numpy(), y.numpy()), np.arange(6), **settings).weights
    ours, theirs = oe.predict(net, trained, x.numpy())[0], outputs().detach().numpy()
    np.testing.assert_allclose(ours[:, -1] if ours.ndim > theirs.ndim else ours, theirs, rtol=0, atol=1e-7)


def joint(*arguments, **options):
    return GPT(lambda: JointAttention(*arguments, **options))


GPTS = {
    "fused": (GPT, {}),
    "tied": (lambda: GPT(tied=True, activation=nn.GELU), {"tied": True, "activation": "gelu"}),
    "last position": (lambda: GPT(last=lambda x: x[:, -1]), {}),
    "last position in a list": (lambda: GPT(last=lambda x: x[:, [-1], :]), {}),
    "masked softmax": (lambda: joint(explicit()), {}),
    "added mask": (lambda: joint(explicit(lambda scores, mask: scores + mask * -1e9)), {}),
    "where": (lambda: joint(explicit(lambda scores, mask: torch.where(~mask, scores, -1e4))), {}),
    "given mask": (lambda: joint(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, ~later(q.size(2)))), {}),
    "no mask": (lambda: joint(explicit(lambda scores, _: scores)), {"causal": False}),
    "einsum": (lambda: joint(by_einsum), {}),
    "q, k and v by head": (lambda: joint(interleaved=True), {}),
    "separate": (lambda: GPT(SeparateAttention).eval(), {}),
    "a module a head": (lambda: GPT(HeadByHead), {}),
    "MultiheadAttention": (lambda: GPT(StockAttention), {}),
    "written LayerNorm": (lambda: GPT(norm=WrittenLayerNorm), {}),
    "written RMSNorm": (lambda: GPT(norm=WrittenRMSNorm), {"norm": "rms"}),
    "keys repeated once": (lambda: joint(lambda q, k, v: fused(q, k.repeat_interleave(1, dim=1), v)), {}),
    "DataParallel": (lambda: nn.DataParallel(GPT()), {}),
}


@pytest.mark.parametrize("case", GPTS)
def test_a_gpt_however_it_is_written(case):
    build, options = GPTS[case]
    module = build()
    net, weights = oe.from_torch(module)
    assert net == oe.Transformer(VOCABULARY, CONTEXT, dim=DIM, heads=HEADS, layers=2, **options)
    assert_same_training(module.cpu(), net, weights)


@pytest.mark.parametrize(
    ("build", "context"),
    [
        (GPTS["tied"][0], None),
        (GPTS["q, k and v by head"][0], None),
        (GPTS["a module a head"][0], 3),
        (lambda: Encoder(positions=0, dropout=0.2), 7),
    ],
)
def test_weights_go_back_into_the_module_that_they_came_from(build, context):
    module = build().double()
    net, weights = oe.from_torch(module, context=context)
    moved = weights + np.random.default_rng(0).normal(0, 0.3, weights.shape)
    x, before = torch.randint(VOCABULARY, (4, context or CONTEXT)), parameters_to_vector(module.parameters()).clone()
    assert oe.to_torch(net, moved, into=module.eval()) is module
    assert (parameters_to_vector(module.parameters()) != before).sum() == net.n_params
    outputs = module(x)[0] if isinstance(module, GPT) else module(x)
    np.testing.assert_allclose(outputs.detach(), oe.predict(net, moved, x.numpy())[0], rtol=0, atol=1e-7)


def test_a_module_that_runs_at_one_context_takes_its_weights_back():
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.head = nn.Embedding(27, 16), nn.Linear(16, 27)
            self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
            self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(10))

        def forward(self, ids):
            return self.head(self.block(self.tokens(ids), self.mask))

    module = Masked()
    net, weights = oe.from_torch(module, context=10)
    with pytest.raises(ValueError, match="pass context="):
        oe.to_torch(net, 2 * weights, into=module)
    oe.to_torch(net, 2 * weights, into=module, context=10)
    np.testing.assert_array_equal(oe.from_torch(module, context=10)[1], 2 * weights)


def test_a_type_error_inside_forward_is_not_blamed_on_its_arguments():
    with pytest.raises(ValueError, match="unsupported operand") as refusal:
        oe.from_torch(GPT(first=lambda x: x + None))
    assert "targets=None" not in str(refusal.value)


def test_a_module_of_other_shapes_takes_no_weights():
    net, weights = oe.from_torch(GPT())
    other = GPT(tied=True)
    before = parameters_to_vector(other.parameters()).clone()
    with pytest.raises(ValueError, match=r"for '7.linear.weight', a weight of shape \(11, 8\), it has nothing"):
        oe.to_torch(net, weights, into=other)
    assert parameters_to_vector(other.parameters()).equal(before)


def test_attention_with_a_bias_on_its_output_alone():
    module = joint(bias=False)
    net, weights = oe.from_torch(module)
    assert [name for name in net.shapes if name.startswith("2.1.")] == [
        f"2.1.attention.{name}" for name in ("in_proj.weight", "out_proj.weight", "out_proj.bias")
    ]
    assert_same_training(module, net, weights)
    net_again, weights_again = oe.from_torch(oe.to_torch(net, weights))
    assert (net_again, weights_again.tobytes()) == (net, weights.tobytes())


def test_a_compiled_module_is_read_without_compiling():
    def refuse(*_):
        raise AssertionError("compiled")

    module = GPT()
    net, weights = oe.from_torch(module)
    module.blocks[1] = torch.compile(module.blocks[1], backend=refuse)
    module.norm.compile(backend=refuse)
    net_again, weights_again = oe.from_torch(torch.compile(module, backend=refuse))
    assert (net_again, weights_again.tobytes()) == (net, weights.tobytes())
    with pytest.raises(ValueError, match="ELU '1'"):
        oe.from_torch(torch.compile(nn.Sequential(nn.Linear(2, 2), nn.ELU()), backend=refuse))


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu", "bias": False}, {"causal": False}])
def test_a_transformer_encoder(options):
    module = Encoder(**options).eval()
    with torch.inference_mode():
        net, weights = oe.from_torch(module)
    assert_same_training(module, net, weights)


def test_dropout_is_kept_in_training_mode_and_draws_nothing():
    module, drop = Encoder(dropout=0.2), layers.Dropout(0.2)
    random_state = torch.get_rng_state()
    net, _ = oe.from_torch(module)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert net.layers[2:6] == (
        layers.Residual([layers.Attention(DIM, HEADS, dropout=0.2), drop]),
        layers.LayerNorm(DIM),
        layers.Residual([layers.Linear(DIM, 12), layers.Activation("relu"), drop, layers.Linear(12, DIM), drop]),
        layers.LayerNorm(DIM),
    )
    assert oe.from_torch(module.eval())[0] == oe.from_torch(Encoder())[0]
    assert oe.from_torch(GPT(SeparateAttention))[0].layers[2].layers[1] == layers.Attention(DIM, HEADS, dropout=0.25)


def test_a_context_that_is_asked_for():
    module = Encoder(positions=0)
    with pytest.raises(ValueError, match="pass context="):
        oe.from_torch(module)
    assert_same_training(module, *oe.from_torch(module, context=7), context=7)

    module = GPT()
    net, weights = oe.from_torch(module, context=3)
    assert net.layers[1] == layers.Positions(3, DIM)
    assert_same_training(module, net, weights, context=3)
    with pytest.raises(ValueError, match=r"token ids of shape \(3, 6\) in GPT with AssertionError: too long"):
        oe.from_torch(module, context=6)
    with pytest.raises(ValueError, match="context"):
        oe.from_torch(module, context=0)


class Custom(nn.Module):
    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.body(self, x)


def skip(*inner):
    return Custom(lambda m, x: x + m.inner(x), inner=nn.Sequential(*inner))


def test_a_norm_called_for_each_of_q_k_and_v_and_a_head_tied_by_hand():
    def body(m, ids):
        x = m.tokens(ids) + m.positions
        x = x + m.attention(m.norm(x), m.norm(x), m.norm(x))[0]
        return x @ m.tokens.weight.T + m.bias

    module = Custom(
        body,
        tokens=nn.Embedding(VOCABULARY, DIM),
        positions=nn.Parameter(torch.randn(CONTEXT, DIM)),
        norm=nn.LayerNorm(DIM),
        attention=nn.MultiheadAttention(DIM, HEADS, batch_first=True),
        bias=nn.Parameter(torch.randn(VOCABULARY)),
    )
    net, weights = oe.from_torch(module)
    block = layers.Residual([layers.LayerNorm(DIM), layers.Attention(DIM, HEADS, causal=False)])
    assert net.layers[2:] == (block, layers.TiedHead(bias=True))
    assert_same_training(module, net, weights)


SQUARE, RELU, TANH = layers.Linear(4, 4), layers.Activation("relu"), layers.Activation("tanh")
OTHERS = {
    "mixed activations and biases": (
        lambda: [nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4, bias=False), nn.Tanh(), nn.Linear(4, 4)],
        [SQUARE, RELU, layers.Linear(4, 4, bias=False), TANH, SQUARE],
    ),
    "a missing activation": (
        lambda: [nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4), nn.Linear(4, 4)],
        [SQUARE, RELU, SQUARE, SQUARE],
    ),
    "two activations": (lambda: [nn.Linear(4, 4), nn.Tanh(), nn.Tanh(), nn.Linear(4, 4)], [SQUARE, TANH, TANH, SQUARE]),
    "an activation first": (lambda: [nn.Tanh(), nn.Linear(4, 4)], [TANH, SQUARE]),
    "nested skips": (
        lambda: [skip(nn.LayerNorm(4, 1e-3), skip(nn.Linear(4, 4), nn.ReLU(inplace=True))), nn.Linear(4, 4)],
        [layers.Residual([layers.LayerNorm(4, 1e-3), layers.Residual([SQUARE, RELU])]), SQUARE],
    ),
    "bigrams": (lambda: [nn.Embedding(VOCABULARY, 3)], [layers.Embedding(VOCABULARY, 3)]),
    "a skip around flattened tokens": (
        lambda: [nn.Embedding(VOCABULARY, 2), nn.Flatten(), skip(nn.Tanh(), nn.Linear(10, 10))],
        [layers.Embedding(VOCABULARY, 2), layers.Flatten(), layers.Residual([TANH, layers.Linear(10, 10)])],
    ),
}


@pytest.mark.parametrize("case", OTHERS)
def test_networks_without_attention(case):
    build, expected = OTHERS[case]
    module = nn.Sequential(*build())
    net, weights = oe.from_torch(module)
    assert net == oe.Network(expected)
    assert_same_training(module, net, weights)


def halves(product):
    return Custom(lambda m, x: product(*m.up(x).chunk(2, dim=-1)), up=nn.Linear(4, 6))


def parallel(product, bias=True):
    return Custom(lambda m, x: product(m.a(x), m.b(x)), b=nn.Linear(4, 3), a=nn.Linear(4, 3, bias))


GATES = {
    "silu": lambda: parallel(lambda a, b: F.silu(a) * b),
    "identity": lambda: parallel(torch.mul),
    "relu": lambda: halves(lambda a, b: b * a.relu()),
    "gelu": lambda: halves(lambda a, b: a * F.gelu(b)),
    "sigmoid": lambda: nn.Sequential(nn.Linear(4, 6), nn.GLU()),
}


@pytest.mark.parametrize("name", GATES)
def test_a_gate(name):
    module = skip(GATES[name](), nn.Linear(3, 4))
    net, weights = oe.from_torch(module)
    assert net == oe.Network([layers.Residual([layers.Linear(4, 6), layers.Gated(name), layers.Linear(3, 4)])])
    assert oe.from_torch(oe.to_torch(net, weights))[0] == net
    assert_same_training(module, net, weights)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rms_norm_takes_its_eps_from_the_type(dtype):
    net, _ = oe.from_torch(nn.Sequential(nn.Linear(4, 4), nn.RMSNorm(4)).to(dtype))
    assert net.layers[1] == layers.RMSNorm(4, torch.finfo(dtype).eps)


def test_a_regression_may_end_in_an_activation():
    net, _ = oe.from_torch(nn.Sequential(nn.Linear(4, 4), nn.Tanh()), loss="mse")
    assert net == oe.Network([SQUARE, TANH], loss="mse")


def waves(x):
    return torch.arange(x.size(-2))[:, None].mul(torch.arange(x.size(-1))).sin()


def rotary(q, k, v):
    return fused(*(x * waves(x) + torch.cat([-x[..., 2:], x[..., :2]], -1) * waves(x) for x in (q, k)), v)


def padded(m, ids):
    x = m.tokens(ids)
    return m.attention(x, x, x, key_padding_mask=ids == 1)[0]


def window(scores, mask):
    return scores.masked_fill(mask | mask.T.tril(-4), -math.inf)


def rotary_by_complex_numbers(q, k, v):
    return fused(torch.view_as_real(torch.view_as_complex(q.unflatten(-1, (-1, 2))) * 1j).flatten(-2), k, v)


class NeedsTargets(GPT):
    def forward(self, ids, targets):
        return super().forward(ids, targets)


REFUSED = {
    "as in targets=None": NeedsTargets,
    "view_as_complex.*rotary positions": lambda: joint(rotary_by_complex_numbers),
    r"mul\(\) in GPT scales the outputs of Embedding 'tokens' by 2.828.*train differently": lambda: GPT(
        first=lambda x: x * math.sqrt(DIM)
    ),
    r"add\(\) in GPT brings in a fixed tensor, as sinusoidal": lambda: GPT(first=lambda x: x + waves(x)),
    r"JointAttention 'blocks.0.attention' brings in a fixed tensor.*rotary": lambda: joint(rotary),
    r"'blocks.0.attention.out' ends an attention with biases on only some": lambda: joint(out_bias=False),
    r"scaled by 0.3536, not by 1/sqrt\(4\)": lambda: joint(explicit(scale=DIM**-0.5)),
    "not the causal one": lambda: joint(explicit(window)),
    "adds a bias to attention's scores": lambda: joint(explicit(lambda scores, mask: scores + mask)),
    r"masked_fill\(\) in .* on attention's scores": lambda: joint(explicit(lambda s, mask: s.masked_fill(mask, 0))),
    r"softmax\(\) in .* on attention's scores": lambda: joint(explicit(axis=-2)),
    "must mix the values by the softmax": lambda: joint(lambda q, k, v: q @ k.mT @ v),
    "reads attention's heads": lambda: joint(lambda q, k, v: fused(q, k, v).tanh()),
    "'blocks.0.attention.qkv.weight' is shared": lambda: joint(lambda q, _, v: fused(q, q, v)),
    "is batch_first right": lambda: GPT(lambda: StockAttention(transposes=False)),
    "MultiheadAttention 'blocks.0.attention.attention'": lambda: GPT(lambda: StockAttention(add_bias_kv=True)),
    r"eq\(\) in Custom reads the token ids, as a padding mask": lambda: Custom(
        padded, tokens=nn.Embedding(VOCABULARY, DIM), attention=nn.MultiheadAttention(DIM, HEADS, batch_first=True)
    ),
    r"mean\(\) in GPT, as no layer pools": lambda: GPT(last=lambda x: x.mean(1)),
    "not a row for each position, or the last": lambda: GPT(last=lambda x: x[:, 0]),
    "no place for Conv1d 'blocks.0.attention'": lambda: GPT(lambda: nn.Conv1d(CONTEXT, CONTEXT, 1)),
    "only one of them has a bias": lambda: parallel(torch.mul, bias=False),
    "no place for LSTM '1'": lambda: nn.Sequential(nn.Embedding(3, 2), nn.LSTM(2, 2)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_has_no_layer_is_named(cause):
    with pytest.raises(ValueError, match=cause):
        oe.from_torch(REFUSED[cause]())


def test_weights_of_zero_hide_no_misreading():
    def body(m, x):
        hidden = m.first(x)
        hidden.view(-1).neg_()
        return m.last(hidden)

    module = Custom(body, first=nn.Linear(4, 4), last=nn.Linear(4, 4))
    nn.init.zeros_(module.last.weight)
    with pytest.raises(ValueError, match="outputs differ"):
        oe.from_torch(module)


NETWORKS = {
    "gpt": oe.Transformer(VOCABULARY, CONTEXT, dim=DIM, heads=HEADS, layers=2, tied=True, dropout=0.1),
    "plain": oe.Transformer(VOCABULARY, 2, dim=3, heads=3, layers=1, norm="rms", bias=False, causal=False, outputs=1),
    "one token": oe.Transformer(VOCABULARY, 1, dim=4, heads=1, layers=1, activation="square"),
    "one column": oe.Transformer(VOCABULARY, 3, dim=1, heads=1, layers=1, norm=None),
    "flattened": oe.Network(
        [
            layers.Embedding(VOCABULARY, 4),
            layers.Residual([layers.Attention(4, 2), layers.Residual([TANH, SQUARE])]),
            layers.Flatten(),
            layers.LayerNorm(12, bias=False),
            layers.Linear(12, 4),
            layers.TiedHead(bias=True),
        ]
    ),
}


@pytest.mark.parametrize("case", NETWORKS)
def test_every_network_goes_there_and_back(case):
    net = NETWORKS[case]
    weights = np.random.default_rng(0).standard_normal(net.n_params) / 2
    random_state = torch.get_rng_state()
    module = pickle.loads(pickle.dumps(oe.to_torch(net, weights)))
    assert parameters_to_vector(module.parameters()).tolist() == weights.tolist()
    net_again, weights_again = oe.from_torch(module)
    assert (net_again, weights_again.tolist()) == (net, weights.tolist())
    assert torch.equal(torch.get_rng_state(), random_state)

    x = torch.randint(VOCABULARY, (4, net._shape.context))
    ours = oe.predict(net, weights, x.numpy())[0]
    with torch.no_grad():
        np.testing.assert_allclose(module.eval()(x), ours, rtol=0, atol=1e-11)
