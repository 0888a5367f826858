"""Dense networks go to PyTorch and back with equal outputs, and what none can represent is refused."""

import pickle
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector, parametrizations, prune

import orderengine as oe
from support import FIXTURES, run_python

FIXTURE = FIXTURES / "weights-v1.safetensors"
ACTIVATIONS = ["relu", "tanh", "gelu_tanh", "sigmoid", "square", "identity", "gelu", "silu", "leaky_relu"]
NET = oe.MLP([4, 3, 2], activation="tanh", loss="mse", embedding=(5, 2))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)  # more only spin on tensors this small


def assert_equal_outputs(module, net, weights, shape=None):
    random = np.random.default_rng(1)
    if net.embedding:
        x = random.integers(net.embedding[0], size=(11, net.widths[0] // net.embedding[1]))
    else:
        x = random.standard_normal((11, net.widths[0])).astype(weights.dtype)
    theirs = module(torch.from_numpy(x.reshape(shape or x.shape))).detach().numpy().reshape(11, -1)
    ours = oe.predict(net, weights, x)[0]
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=20 * np.finfo(ours.dtype).eps)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("dtype", "options"), [("float32", {}), ("float64", {"bias": False}), ("float64", {"embedding": (9, 2)})], ids=str
)
def test_there_and_back(activation, dtype, options):
    net = oe.MLP([6, 5, 7, 3], activation=activation, loss="mse", **options)
    weights = net.init(0).astype(dtype)
    random_state = torch.get_rng_state()
    module = oe.to_torch(net, weights)
    assert type(module) is nn.Sequential
    assert all(type(layer).__module__.startswith("torch.nn") for layer in module) == (activation != "square")
    assert parameters_to_vector(module.parameters()).detach().numpy().tobytes() == weights.tobytes()
    assert_equal_outputs(module, net, weights)
    net_again, weights_again = oe.from_torch(module, loss="mse")
    assert (net_again, weights_again.tobytes()) == (net, weights.tobytes())
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_module_trains_as_the_engine_does_on_weights_of_its_own():
    x, y = np.array([[0, 1], [4, 4], [2, 0]]), np.array([[1.0, 0], [0, 2], [3, 1]])
    weights = NET.init([0]).astype(np.float64)
    module = oe.to_torch(NET, weights)
    _, before = oe.from_torch(module)
    F.mse_loss(module(torch.from_numpy(x)), torch.from_numpy(y)).backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert before.tolist() == weights[0].tolist() == NET.init(0).tolist()
    settings = {"init": weights, "optimizer": oe.SGD(0.1), "batch_size": 3, "dtype": "float64"}
    trained = oe.train(NET, oe.Dataset(x, y), [0, 1, 2], **settings).weights[0]
    np.testing.assert_allclose(oe.from_torch(module)[1], trained, rtol=1e-12)


def test_pytorch_defaults_change_nothing():
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            _, weights = oe.from_torch(oe.to_torch(NET, NET.init(0)))
    finally:
        torch.set_default_dtype(torch.float32)
    assert weights.tobytes() == NET.init(0).tobytes()


def test_packages_load_when_used_and_a_square_module_unpickles_in_a_new_process(tmp_path):
    net = oe.MLP([1, 1, 1], activation="square", bias=False)
    stored = pickle.dumps(oe.to_torch(net, [3, 2]), protocol=2)
    assert b"orderengine._torch.modules\nSquare" in stored
    (tmp_path / "module").write_bytes(stored.replace(b"._torch.modules", b"._torch"))  # as stored pickles name it
    script = f"""
        import pickle, sys
        oe.to_torch, oe.from_torch, oe.save_weights
        print("torch" in sys.modules, "safetensors" in sys.modules)
        oe.load_weights({str(FIXTURE)!r})
        print("torch" in sys.modules)
        module = pickle.loads(open({str(tmp_path / "module")!r}, "rb").read())
        print(module(sys.modules["torch"].tensor([[5.0]])).item())
    """
    assert run_python(script).stdout.split() == ["False", "False", "False", "450.0"]


def test_without_pytorch_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for call in (lambda: oe.to_torch(NET, NET.init(0)), lambda: oe.from_torch(None)):
        with pytest.raises(ModuleNotFoundError, match=r"pip install.*\[torch\]"):
            call()


def test_wrong_arguments():
    with pytest.raises(ValueError, match=r"2 runs.*weights\[run\]"):
        oe.to_torch(NET, NET.init([0, 1]))
    with pytest.raises(ValueError, match=r"shape \(3,\).*\(33,\)"):
        oe.to_torch(NET, [1, 2, 3])
    with pytest.raises(TypeError, match="net must be"):
        oe.to_torch(NET.init(0), NET)
    with pytest.raises(TypeError, match=r"module must be a torch\.nn\.Module"):
        oe.from_torch(nn.Linear(2, 2).state_dict())
    with pytest.raises(ValueError, match="hinge"):
        oe.from_torch(nn.Linear(2, 2), loss="hinge")


class Written(nn.Module):
    """Its layers are declared in another order than they are used."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in ({"b": nn.Linear(4, 4), "a": nn.Linear(4, 4)} | parts).items():
            setattr(self, name, part)

    def forward(self, x, verbose=False):
        return None if verbose else self.body(self, x)


def between(middle):
    return Written(lambda m, x: m.b(middle(m.a(x))))


def stack(*middle):
    return nn.Sequential(nn.Linear(4, 4), *middle, nn.Linear(4, 4))


def embedded(**options):
    return nn.Sequential(nn.Embedding(5, 2, **options), nn.Flatten(), nn.Linear(4, 4))


class OwnLinear(nn.Linear):
    pass


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def one_activation_twice():
    activation = nn.Tanh()
    return stack(activation, nn.Linear(4, 4), activation)


ACCEPTED = {
    "one layer": (lambda: nn.Linear(4, 2), "relu"),
    "nested": (lambda: nn.Sequential(stack(nn.Sequential(nn.Tanh())), nn.Tanh(), stack(nn.Tanh())), "tanh"),
    "no activation": (stack, "identity"),
    "one activation module twice": (one_activation_twice, "tanh"),
    "in place": (lambda: stack(nn.ReLU(inplace=True)), "relu"),
    "resting dropout": (lambda: stack(nn.ReLU(), nn.Dropout(), nn.Identity()).eval(), "relu"),
    "no dropout": (lambda: stack(nn.Dropout(0), nn.ReLU()), "relu"),
    "subclass": (lambda: nn.Sequential(OwnLinear(4, 3), nn.Sigmoid(), OwnLinear(3, 2)), "sigmoid"),
    "F.relu": (lambda: between(F.relu), "relu"),
    "relu_": (lambda: between(lambda h: h.relu_()), "relu"),
    "F.tanh": (lambda: between(F.tanh), "tanh"),
    "torch.sigmoid": (lambda: between(torch.sigmoid), "sigmoid"),
    "F.gelu": (lambda: between(lambda h: F.gelu(h, approximate="tanh")), "gelu_tanh"),
    "exact GELU": (lambda: stack(nn.GELU()), "gelu"),
    "GELU by erf": (lambda: between(lambda h: h * (1 + torch.erf(h / 2**0.5)) / 2), "gelu"),
    "swish": (lambda: between(lambda h: h * h.sigmoid()), "silu"),
    "without autograd": (lambda: Written(torch.no_grad()(lambda m, x: m.b(m.a(x).tanh()))), "tanh"),
    "bare matrices": (
        lambda: Written(lambda m, x: (x @ m.a.weight + m.a.bias).tanh() @ m.b.weight.T + m.b.bias),
        "tanh",
    ),
    "one token": (lambda: Written(lambda m, x: m.b(m.a(m.table(x).squeeze(1))), table=nn.Embedding(5, 4)), "identity"),
    "bare table": (
        lambda: Written(lambda m, x: m.b(m.a(m.table[x].view(-1, 4)).tanh()), table=nn.Parameter(torch.randn(5, 2))),
        "tanh",
    ),
    "its loss inside": (lambda: Written(lambda m, x: m.b(m.a(x)), loss=nn.CrossEntropyLoss(torch.ones(4))), "identity"),
    "power": (lambda: between(lambda h: h**2), "square"),
    "torch.square": (lambda: between(torch.square), "square"),
    "keywords": (lambda: Written(lambda m, x: F.linear(m.a(x).tanh(), bias=m.b.bias, weight=m.b.weight)), "tanh"),
    "squeezed": (lambda: Written(lambda m, x: m.b(m.a(x).relu()).squeeze(-1), b=nn.Linear(4, 1)), "relu"),
    "embedding": (
        lambda: Written(lambda m, x: m.b(m.a(m.table(x).view(x.shape[0], -1)).tanh()), table=nn.Embedding(5, 2)),
        "tanh",
    ),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_modules_as_people_write_them(case):
    build, activation = ACCEPTED[case]
    module = build()
    net, weights = oe.from_torch(module)
    assert type(net) is oe.MLP
    assert (net.activation, weights.shape) == (activation, (sum(map(torch.numel, module.parameters())),))
    assert_equal_outputs(module, net, weights)


@pytest.mark.parametrize("flatten", [nn.Flatten(), lambda x: x.view(-1, 4), lambda x: x.reshape(x.size(0), -1)])
def test_a_module_that_flattens_its_images(flatten):
    module = Written(lambda m, x: m.b(m.a(m.flatten(x)).relu()), flatten=flatten)
    assert_equal_outputs(module, *oe.from_torch(module), shape=(11, 1, 2, 2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_short_floats_are_widened(dtype):
    module = stack(nn.ReLU()).to(dtype)
    _, weights = oe.from_torch(module)
    assert (weights.dtype, module[0].weight.dtype) == (np.float32, dtype)
    assert weights.tolist() == parameters_to_vector(module.parameters()).tolist()


def test_the_module_is_left_as_it_was():
    def keeps_its_activations(m, x):
        m.hidden = m.a(x).relu()
        return m.b(m.hidden)

    module = Written(keeps_its_activations)
    module(torch.ones(1, 4))
    hidden = module.hidden
    oe.from_torch(module)
    assert module.hidden is hidden
    assert module.training


def changed(change):
    module = stack(nn.ReLU())
    change(module)
    return module


def in_place_and_unassigned(h):
    h.mul_(2)
    return h


def through_another_view(h):
    h.view(-1).mul_(2)
    return h


class ReversedGradient(torch.autograd.Function):
    forward = staticmethod(lambda _, h: h.clone())
    backward = staticmethod(lambda _, errors: -errors)


REFUSED = {
    "ends in an activation, Sigmoid '1'": lambda: nn.Sequential(nn.Linear(4, 1), nn.Sigmoid()),
    "Softmax '1'": lambda: nn.Sequential(nn.Linear(4, 2), nn.Softmax(1)),
    r"log_softmax\(\)": lambda: Written(lambda m, x: F.log_softmax(m.b(m.a(x)), 1)),
    "'a.weight' is shared": lambda: Written(lambda m, x: m.b(m.a(m.a(x)))),
    "'0.weight' is shared": lambda: nn.Sequential(*[nn.Linear(4, 4)] * 2),
    "'2.weight' is shared with '0.weight'": lambda: changed(lambda m: setattr(m[2].weight, "data", m[0].weight.data)),
    "doesn't use 'b.weight'": lambda: Written(lambda m, x: m.a(x)),
    "BatchNorm1d '1'": lambda: stack(nn.BatchNorm1d(4)).eval(),
    "no place for Conv1d": lambda: nn.Conv1d(1, 1, 1),
    r"mul\(\) in Doubled": lambda: Doubled(4, 4),
    r"mul\(\) in Written scales": lambda: between(in_place_and_unassigned),
    r"pow\(\) in Written$": lambda: between(lambda h: h**3),
    r"no place for rpow\(\)": lambda: between(lambda h: 2**h),
    r"div\(\)": lambda: between(lambda h: h / h.size(1)),
    "Linear 'b' must read the 4 outputs of Linear 'a' whole and in order": lambda: between(
        lambda h: h[:, [1, 0, 2, 3]]
    ),
    r"detach\(\)": lambda: between(lambda h: h.detach()),
    "sets padding_idx": lambda: embedded(padding_idx=0),
    "sets max_norm": lambda: embedded(max_norm=100.0),
    "sets scale_grad_by_freq": lambda: embedded(scale_grad_by_freq=True),
    r"fails on inputs of shape \(3, 4\) in Linear '1'": lambda: stack(nn.Linear(8, 4)),
    r"give \(12,\), which is not a row for each example": lambda: nn.Sequential(nn.Linear(4, 4), nn.Flatten(0)),
    "fails on inputs": lambda: between(lambda h: h.view(32, -1)),
    "needs a Parameter": lambda: Written(lambda m, x: F.linear(x, m.fixed), fixed=torch.ones(4, 4)),
    "'1' has a hook": lambda: changed(lambda m: m[1].register_forward_hook(lambda *_: None)),
    "'0' has a hook, as a pruned": lambda: changed(lambda m: prune.l1_unstructured(m[0], "weight", 0.5)),
    "uninitialised lazy": lambda: nn.LazyLinear(4),
    "WeightNorm '0.parametrizations.weight": lambda: changed(lambda m: parametrizations.weight_norm(m[0])),
    r"no place for sin\(\) in ReLU '1'": lambda: changed(lambda m: setattr(m[1], "forward", torch.sin)),
    "on meta": lambda: nn.Linear(4, 4, device="meta"),
    "complex64": lambda: nn.Linear(4, 4, dtype=torch.complex64),
    "no Linear layer": nn.Sequential,
    "and nothing else": lambda: Written(lambda m, x: (m.b(m.a(x)), x)),
    r"bool\(\) in Written lets the code depend on the data": lambda: between(lambda h: h.relu() if h.sum() > 0 else h),
    "outputs differ": lambda: between(lambda h: h.relu() if len(h) == 3 else h),
    "its outputs differ": lambda: between(through_another_view),
    "gradients differ": lambda: between(ReversedGradient.apply),
    "draws random numbers": lambda: between(lambda h: h.relu() if torch.rand(1) < 2 else h),
    "no place for ReLU6 '1'": lambda: stack(nn.ReLU6()),
    "no place for LeakyReLU '1'": lambda: stack(nn.LeakyReLU(0.2)),
    "LayerNorm '1' has no learned scale": lambda: stack(nn.LayerNorm(4, elementwise_affine=False)),
    r"add\(\) in Written joins two branches": lambda: Written(lambda m, x: m.a(x) + m.b(x)),
    r"mul\(\) in Written joins two branches": lambda: Written(lambda m, x: m.a(x).tanh() * m.b(x).tanh()),
    "Linear 'b' reads several branches": lambda: Written(lambda m, x: m.b(torch.cat([x, m.a(x)], 1)[:, 2:6])),
    r"setitem\(\)": lambda: between(lambda h: (h.__setitem__((0, 0), 1), h)[1]),
    "is not a row for each example": lambda: between(lambda h: h[torch.arange(len(h)).roll(1)]),
    "scales the input by 0.5; scale the data": lambda: Written(lambda m, x: m.b(m.a(x / 2))),
    "must have one matrix": lambda: Written(lambda m, x: m.b(x) @ m.a, a=nn.Parameter(torch.ones(4))),
    "fails on token ids": lambda: nn.Sequential(nn.Embedding(5, 3), nn.Flatten(), nn.Linear(4, 2)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_no_network_can_represent(cause):
    with pytest.raises(ValueError, match=cause):
        oe.from_torch(REFUSED[cause]())
