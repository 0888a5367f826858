"""Each key of a spec, given a plausible wrong value."""

import dataclasses
from pathlib import Path

import pytest

from orderengine._optimizer_base import KINDS
from orderengine.cli import main
from orderengine.cli.spec.keys import KEYS
from orderengine.sweeps import Keep

BOOK = 'data.path = "b.txt"'
MISTAKES = [
    ("out = 5", "a folder or a URL in quotes"),
    ('init_seeds = "100"', "a count such as 100"),
    ("init_seeds.start = -1", "the first seed"),
    ("init_seeds.stop = 1e3", "init_seeds.stop is 1000.0"),
    ("init_seeds.step = 2", "choose from start, stop"),
    ("batch_size = 0", "batch_size is 0, but must be a whole number from 1"),
    ('dtype = "fp16"', "'float32' or 'float64'"),
    ('backend = "gpu"', "'cuda'"),
    ('precision = "float32"', "set dtype"),
    ('threads = "auto"', "leave it out to use every core"),
    ('device = "cuda"', "set backend"),
    ("memory = 1.5", 'such as "2 GiB"'),
    ('shard_runs = "auto"', "leave it out"),
    ('data = "t.csv"', "the line [data]"),
    ("net = [4]", "hidden = [32]"),
    ('orders = "shuffled"', "the line [orders]"),
    ('optimizer = "adam"', 'kind = "adam"'),
    ('keep = "deltas"', "deltas = true"),
    ('data.path = "*.csv"', "name each local file"),
    ('data.format = "tsv"', "choose from csv"),
    ('data.format = "npz"', "is no .npz file"),
    ("data.held_out = 20", "from 0 to below 1"),
    ("data.held_out = true", "data.held_out is true"),
    ('data.held_out = "20%"', "a share is a number without quotes"),
    ("data.target = 0", "numbered 1 to 3"),
    ('data.target = "3"', "number without quotes"),
    (f'data.target = "y"\n{BOOK}', "unless data.format is set"),
    ('data.features = "a, b"', 'several names as ["a", "b"]'),
    ('data.features = ["a", "y"]', "since it is the last; set data.target"),
    ('data.ignore = ["a", "b"]', "see data.ignore"),
    ('data.separator = "tab"', r'in double quotes, "\t"'),
    ('data.decimal = "comma"', '"." or ","'),
    ('data.header = ["a", "b", "y"]', "the number of the header's row"),
    ("data.header = false", "if it is the header, see data.header"),
    ('data.encoding = "ansi"', "windows-1252"),
    (f'data.encoding = "utf-16"\n{BOOK}', "give its encoding with data.encoding"),
    ("data.missing_values = true", "a list of cells"),
    ('data.held_out_target = "y.npy"', "no meaning for the format csv"),
    (f"data.context = 0\n{BOOK}", "from 1 to 4096"),
    ('data.categorical = "colour"', "has no such column"),
    ('data.missing = "drop"', '"mean", "median", "most_frequent" or a number'),
    ('data.scale = "z"', '"standard", "minmax", "robust" or false'),
    ("data.every_position = true", "no meaning for the format csv"),
    ('data.other.ignore = "a"\ndata.same = {}', "one network must fit all data sets"),
    ('init_scheme = "lecunn"', "'pytorch'"),
    ('paired = "seed"', 'such as ["seed", "order"]'),
    ('example_weights = "t.csv"', "is no .npy file"),
    ('net.kind = "cnn"', "choose from mlp, layers, transformer"),
    ('net.init = "t.csv"', "net.hidden has no meaning beside net.init"),
    ("net.layers = [4, 4]", 'such as { kind = "linear"'),
    ('net = { layers = [{ kind = "liner" }] }', "did you mean 'linear'"),
    ('net = { layers = [{ kind = "linear", units = 3 }] }', "unknown key 'net.layers[0].units'"),
    (
        'net = { layers = [{ kind = "linear" }, { kind = "linear" }] }',
        "net.layers[0] is a linear layer, which needs outputs",
    ),
    ('net.kind = "transformer"', "needs one number as net.dim"),
    ("net.small.hiden = [2]", "unknown key 'net.small.hiden'; did you mean 'hidden'"),
    ('net.a.loss = "mse"\nnet.b = {}', "need one to be compared"),
    ("net.vocabulary = 0", "the data's"),
    ("net.outputs = 0", "the data's"),
    ("net.dim = 8", "no meaning for the kind mlp"),
    ("net.heads = [1, 2]", "one whole number"),
    ('net.norm = "batch"', '"layer", "rms" or false'),
    ('net.tied = "yes"', "true or false"),
    ('net.causal = "no"', "true or false"),
    ("net.dropout = [0, 0.1]", "give each a section"),
    ('orders.keep = "half"', "a share of them"),
    ("orders.examples = 3", "one for each run"),
    ('orders.kind = "folds"', "which needs orders.k"),
    ('orders = { kind = "folds", k = 3, order_seeds = 2 }', "orders.order_seeds 2 and orders.k 3"),
    ('optimizer.kind = "sgd"\noptimizer.adam = {}', "which [optimizer.adam] would take"),
    ("optimizer.adma = {}", 'such as kind = "adam"'),
    ('net.deep.layers = [{ kind = "linear" }]', "net.hidden has no meaning for the kind layers; [net.deep] takes it"),
    ("orders.k = 1", "from 2"),
    ("orders.seed = 1", "no meaning for shuffled"),
    ('orders.order_seeds = "0"', "a count such as 100"),
    ('orders.order_seeds.start = -1\norders.kind = "folds"\norders.k = 2', "the first seed"),
    ('orders.order_seeds.stop = 0.5\norders.kind = "folds"\norders.k = 2', "the seed after the last"),
    ("net.hidden = 0", "[] for no hidden layer"),
    ("net.hidden = [[4], [8]]", "net.hidden is [[4], [8]]"),
    ("net.widths = [2, 4, 3]", "both net.hidden and net.widths"),
    ('net.activation = ["relu", "tanh"]', "one name"),
    ('net.activation = "softmax"', "'relu', 'tanh'"),
    ('net.loss = "crossentropy"', "did you mean 'cross_entropy'"),
    (f'net.loss = "binary_cross_entropy"\n{BOOK}', "a class for each character"),
    ('net.bias = "yes"', "true or false"),
    (f"net.embedding = [27, 10]\n{BOOK}", "the text gives the vocabulary"),
    ('orders.kind = "random"', "choose from shuffled"),
    ("orders.epochs = [1, 2]", "one whole number"),
    ("orders.seeds = [1.5]", "orders.seeds is [1.5]"),
    ('orders.seeds.start = "0"', "the first seed"),
    ("orders.seeds.stop = -1", "the seed after the last"),
    ('orders.length = "all"', "the draws in an epoch"),
    ('orders.sequence = "AB"', "the files' numbers from 0"),
    ("orders.sequence = [[0], [0, 0]]", "lists of one length"),
    ("orders.block_length = 0.5", "the examples in a turn"),
    ('optimizer.kind = "shampoo"', "choose from sgd, adam, adamw"),
    ('optimizer.lr = "1e-3"', "without quotes"),
    ("optimizer.lr = []", "optimizer.lr is []"),
    ("optimizer.momentum = true", "optimizer.momentum is true"),
    ("optimizer.nesterov = [true, false]", "is [true, false], but must be true or false"),
    ("optimizer.weight_decay = -1", "not negative"),
    ('optimizer.betas = ["0.9", "0.99"]', "two numbers"),
    ("optimizer.eps = { start = 1 }", "is { start = 1 }"),
    ("optimizer.alpha = 0.9", "has no meaning for sgd"),
    ('optimizer.centered = "yes"', "true or false"),
    ("optimizer.ns_coefficients = [3, -4]", "three numbers"),
    ('optimizer.ns_steps = 2.5\noptimizer.kind = "muon"', "ns_steps is 2.5, but must be a whole number"),
    ('optimizer.adjust_lr_fn = "rms"\noptimizer.kind = "muon"', "'match_rms_adamw'"),
    ('optimizer.adamw_eps = "1e-8"', "without quotes"),
    ('optimizer.adamw_lr = -1\noptimizer.kind = "muon"', "adamw_lr is -1"),
    ("optimizer.clip_norm = 0", "inf clips nothing"),
    ("optimizer.lr_scale = { layers.0.weight = 0 }", "patterns in quotes"),
    ('optimizer.decay_scale = { "bias" = 0 }', "matches no tensor of the network, whose names are 'layers.0.weight'"),
    ('optimizer.schedule = "cosin"', "did you mean 'cosine'"),
    ("optimizer.schedule = 0.5", "a factor of lr for each step"),
    ('optimizer.schedule.shape = ["linear", "cosine"]', "one name"),
    ("optimizer.schedule.warmup = 0.1", "warmup is 0.1, but must be a whole number"),
    ("optimizer.schedule.steps = 0", "steps is 0, but must be a whole number above 0"),
    ("optimizer.schedule.end = 0.1", "no meaning for the shape constant"),
    ('optimizer.schedule.step_size = "epoch"', "without quotes"),
    ('optimizer.schedule.gamma = 10\noptimizer.schedule.shape = "step"', "gamma is 10, but must be from 0 to 1"),
    ("label_smoothing = 10", "from 0 to 1"),
    ("patience = 3", "needs held_out"),
    ('stop_at_loss = "0.1"', "without quotes"),
    ("optimizer.schedule = [1, 0.5]", "has 2 steps, but run 0 needs 12"),
    ("keep.deltas = 10", "true or false"),
    ("keep.projection = true", "the coordinates to keep"),
    ("keep.projection_seed = -1", "from 0"),
    ('keep.curves = "loss"', "true or false"),
    ("keep.predictions = true", '"training" or "held_out"'),
    ('keep.example_losses = "held_out"', "the spec has no data.held_out"),
    ('keep.membership = "yes"', "true or false"),
    ("keep.records = 0", "the intervals in a run"),
    ('keep.mean_over = ["seed"]', "one name"),
    ("keep.extremes = true", "how many best and worst runs"),
    ('keep.rank_by = "accuracy"\nkeep.extremes = 1', "delta_norm, final_loss"),
]


def key_of(line):
    return line.partition(" = ")[0]


@pytest.mark.parametrize(("lines", "complaint"), MISTAKES, ids=[lines for lines, _ in MISTAKES])
def test_a_wrong_value_is_told_in_the_terms_of_the_spec(lines, complaint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("a,b,y\n" + "1,2,oak\n3,4,ash\n5,1,elm\n" * 4)
    Path("b.txt").write_text("abcab " * 50)
    given = set(map(key_of, lines.splitlines()))
    usual = [
        line for line in ('data.path = "t.csv"', "net.hidden = [4]") if not given & {key_of(line), line.split(".")[0]}
    ]
    Path("spec.toml").write_text("\n".join([lines, *usual]))
    assert main(["sweep", "spec.toml", "--dry-run"]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert complaint in message


def test_every_key_is_provoked():
    keys = {f"{section}.{key}".lstrip(".") for section in KEYS for key in KEYS[section]}
    assert keys <= {key_of(lines) for lines, _ in MISTAKES}


def test_the_keys_follow_the_python_arguments():
    assert {*KEYS["keep"], "function"} == {field.name for field in dataclasses.fields(Keep)}
    arguments = {name for kind in KINDS.values() for name in kind._arguments()}
    assert set(KEYS["optimizer"]) == {"kind", *arguments}
