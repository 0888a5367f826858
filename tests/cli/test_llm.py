"""`orderengine commute --model`, on tiny models that are built here. Nothing reaches the network."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

import orderengine as oe
from orderengine.cli import main
from orderengine.inputs.sample_books import sample_books

CONTEXT, BATCH, VOCABULARY = 16, 4, 300
BOOKS = ["a.txt", "b.txt"]
QUICK = ["--seeds", "2", "--steps", "3", "--lr", "0.1"]
SMALL = {"vocab_size": VOCABULARY, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def save(kind, config, folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        kind(config).save_pretrained(folder)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Three books, and a GPT-2 whose config asks for dropout."""
    folder = tmp_path_factory.mktemp("originals")
    texts = [book.ending[:4000].strip() for book in sample_books()]
    for name, text in zip([*BOOKS, "c.txt"], [*texts, texts[1].upper()], strict=True):
        (folder / name).write_text(text, "utf-8")
    pairs = tokenizers.ByteLevelBPETokenizer()
    pairs.train_from_iterator(texts, VOCABULARY, show_progress=False, special_tokens=["<|endoftext|>"])
    merges = [tuple(pair) for pair in json.loads(pairs.to_str())["model"]["merges"]]
    transformers.GPT2Tokenizer(vocab=pairs.get_vocab(), merges=merges).save_pretrained(folder / "tiny")
    config = transformers.GPT2Config(**SMALL, n_positions=CONTEXT, resid_pdrop=0.5, bos_token_id=0, eos_token_id=0)
    save(transformers.GPT2LMHeadModel, config, folder / "tiny")
    return folder


@pytest.fixture(autouse=True)
def _workplace(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def text_of(capsys):
    def run(*arguments, model="tiny"):
        assert main(["commute", "--threads", "1", *(["--model", model] if model else []), *arguments]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def json_of(text_of):
    return lambda *words, **model: json.loads(text_of(*words, "--json", **model), parse_constant=pytest.fail)


@pytest.fixture
def refusal_of(capsys):
    def run(model, books=BOOKS):
        capsys.readouterr()
        assert main(["commute", "--model", model, *books, *QUICK]) == 2
        out, err = capsys.readouterr()
        assert (out, err.count("\n")) == ("", 1)
        return err

    return run


def plain_pytorch(names, seed, steps, lr, kind):
    """The protocol as the manual words it: a new model for every run, and torch.optim."""
    tokenizer = tokenizers.Tokenizer.from_file("tiny/tokenizer.json")
    texts = [tokenizer.encode(Path(name).read_text("utf-8")).ids for name in names]
    held, size = min(map(len, texts)) // 10 // CONTEXT, steps * BATCH
    rows, tails = [], []
    for text in texts:
        ends = sorted(len(text) - CONTEXT * back for back in range(size + held))
        passages = torch.tensor([text[end - CONTEXT - 1 : end] for end in ends])
        rows += passages[:size]
        tails.append(passages[size:])
    rows = torch.stack(rows)

    def model_with(weights):
        model = transformers.GPT2LMHeadModel.from_pretrained("tiny", attn_implementation="eager").eval()
        if weights is not None:
            torch.nn.utils.vector_to_parameters(weights.clone(), model.parameters())
        return model

    def loss_of(model, batch):
        return -model(batch[:, :-1]).logits.log_softmax(2).gather(2, batch[:, 1:, None]).mean()

    def train(order, weights=None):
        model = model_with(weights)
        optimizer = kind(model.parameters(), lr)
        for batch in np.reshape(order, (-1, BATCH)):
            optimizer.zero_grad()
            loss_of(model, rows[batch]).backward()
            optimizer.step()
        return torch.nn.utils.parameters_to_vector(model.parameters()).detach()

    def shuffles(seed):
        return oe.orders.blocks([size] * len(names), seeds=seed).to_array().reshape(len(names), size)

    start = train([])
    deltas = torch.stack([train(book) - start for book in shuffles(seed)])
    arms = {
        "before": start,
        "AB": train(shuffles(seed)),
        "BA": train(shuffles(seed)[::-1]),
        "mixed": train(oe.orders.shuffled(len(rows), seeds=seed).to_array()),
        "sum": start + deltas.sum(0),
        "mean": start + deltas.mean(0),
    }
    others = {
        "order": arms["BA"],
        "rounding": train(shuffles(seed), start.nextafter(torch.tensor(torch.inf))),
        "reshuffle": train(shuffles(seed + 2**63)),
        "start": start,
    }
    losses = {arm: [loss_of(model_with(weights), tail).item() for tail in tails] for arm, weights in arms.items()}
    sample = torch.cat(tails)[:: -(-held * len(names) // 8), :-1]
    first, *moved = (model_with(start + delta)(sample).logits for delta in (0, *deltas))
    pairs = itertools.permutations(moved, 2)
    overlap = sum(((one.softmax(2) - first.softmax(2)) * (other - first)).sum(2).mean() for one, other in pairs) / 2
    return losses, {"overlap": overlap.item()} | {
        name: (weights.double() - arms["AB"]).norm().item() for name, weights in others.items()
    }


@pytest.mark.parametrize("trained_by", ["orderengine", "pytorch"])
@pytest.mark.parametrize(("names", "kind", "lr"), [(BOOKS, "AdamW", 0.003), ([*BOOKS, "c.txt"], "SGD", 0.1)])
def test_every_figure_equals_a_plain_pytorch_loop(json_of, names, kind, lr, trained_by):
    if trained_by == "pytorch":
        amend("config.json", scale_attn_weights=False)
    result = json_of(*names, *QUICK, "--optimizer", kind, "--lr", str(lr))
    assert (result["model"]["trained_by"], result["settings"]["optimizer"]) == (trained_by, kind)
    plain = (plain_pytorch(names, seed, 3, lr, getattr(torch.optim, kind)) for seed in range(2))
    losses, distances = zip(*plain, strict=True)
    assert result["verdict"]["overlap"]["mean"] == pytest.approx(np.mean([d["overlap"] for d in distances]), rel=1e-3)
    assert list(result["loss"]) == list(losses[0])
    for arm in losses[0]:
        expected = np.array([one[arm] for one in losses])
        assert result["per_seed"]["loss"][arm] == pytest.approx(expected.mean(axis=1), abs=5e-6)
        assert [book[arm] for book in result["book_loss"].values()] == pytest.approx(expected.mean(axis=0), abs=5e-6)
    for name, tolerance in (("order", 1e-4), ("reshuffle", 1e-4), *([("rounding", 0.2)] if kind == "SGD" else [])):
        assert result["per_seed"]["distance"][name] == pytest.approx([one[name] for one in distances], rel=tolerance)
    assert result["delta_norm"] == pytest.approx(np.mean([one["start"] for one in distances]), rel=1e-5)


def test_the_order_effect_vanishes_when_the_books_are_the_same(json_of):
    settings = ["--seeds", "3", "--steps", "16", "--lr", "0.02"]
    different, same = (json_of("a.txt", other, *settings)["verdict"]["order"] for other in ("c.txt", "a.txt"))
    assert different["answer"] == "matters"
    assert different["mean"] > 3
    assert same["answer"] != "matters"
    assert same["mean"] == pytest.approx(1, abs=0.25)


def test_a_seed_depends_on_neither_the_others_nor_the_threads(json_of):
    alone, crowd = json_of(*BOOKS, *QUICK, "--seeds", "1"), json_of(*BOOKS, *QUICK, "--threads", "2")
    for group in ("loss", "distance"):
        assert alone[group] == {name: values[0] for name, values in crowd["per_seed"][group].items()}


def key_paths(value, path=()):
    children = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(key_paths(child, (*path, key)) for key, child in children))


def test_the_json_has_the_keys_of_the_dense_command_and_the_model(json_of):
    result, dense = json_of(*BOOKS, *QUICK), json_of(*BOOKS, *QUICK, model=None)
    assert result.pop("model") == {
        "name": "tiny",
        "type": "gpt2",
        "trained_by": "orderengine",
        "revision": None,
        "n_params": transformers.GPT2LMHeadModel.from_pretrained("tiny").num_parameters(),
        "trained_tokens": 3 * BATCH * CONTEXT,
        "held_out_tokens": pytest.approx(250, abs=100),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
    }
    assert key_paths(result) == key_paths(dense)


def test_defaults_and_the_built_in_books(json_of):
    settings = json_of("--seeds", "1")["settings"]
    assert (settings["steps"], settings["lr"], settings["context"]) == (8, 0.001, CONTEXT)
    assert json_of(*BOOKS, "--seeds", "1", "--steps", "1", "--optimizer", "adamw")["settings"]["lr"] == 5e-5


def test_the_table_and_the_plot_speak_of_tokens(text_of):
    Path("tiny").rename("$x^$\n")
    table = text_of(*BOOKS, *QUICK, "--plot", "plot.svg", model="$x^$\n")
    assert table.startswith("Model: $x^$\\n\nA: a.txt")
    assert "tokens are held out, and the 192 before them are read once" in table
    picture = Path("plot.svg").read_text("utf-8")
    assert "nats a token" in picture
    assert r"$x^$\n; 3 steps a book" in picture


def test_a_short_book_gives_fewer_steps_and_a_special_token_stays_text(json_of):
    Path("short.txt").write_text("<|endoftext|>" * 8)
    result = json_of("a.txt", "short.txt", *QUICK)
    assert (result["settings"]["steps"], result["model"]["held_out_tokens"]) == (1, CONTEXT)
    assert result["books"]["B"]["rare_share"] == 0


@pytest.mark.parametrize("in_the_engine", [True, False])
def test_divergence_is_counted(text_of, json_of, in_the_engine):
    amend("config.json", scale_attn_weights=in_the_engine)
    result = json_of(*BOOKS, *QUICK, "--lr", "1e38")
    assert result["diverged"] == {
        "loss": {"before": 0, "AB": 2, "BA": 2, "mixed": 2, "sum": 2, "mean": 2},
        "distance": {"order": 2, "rounding": 2, "reshuffle": 2},
    }
    table = text_of(*BOOKS, *QUICK, "--lr", "1e38")
    assert "2 of 2" in table
    assert ("trained by PyTorch" in table) != in_the_engine
    assert "try another --lr" in table


def test_another_architecture_in_half_precision_shards(json_of):
    Path("tiny/model.safetensors").unlink()
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL, intermediate_size=32))
    model.bfloat16().save_pretrained("tiny", max_shard_size="10KB")
    assert Path("tiny/model.safetensors.index.json").exists()
    result = json_of(*BOOKS, *QUICK)
    assert (result["model"]["type"], result["settings"]["context"]) == ("llama", 64)
    assert result["verdict"]["learned"]
    assert 0 < result["distance"]["rounding"] < 1e-4  # bfloat16's last place is far larger


def test_a_name_is_found_in_the_hubs_cache(json_of):
    repository, commit = Path("cache/models--someone--tiny"), "ab" * 20
    shutil.copytree("tiny", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    result = json_of(*BOOKS, *QUICK, model="someone/tiny")
    assert result["model"]["revision"] == commit
    assert result["per_seed"] == json_of(*BOOKS, *QUICK)["per_seed"]


def test_the_command_prints_nothing_but_its_result():
    command = [sys.executable, "-m", "orderengine", "commute", "--model", "tiny", *BOOKS, *QUICK, "--json"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert (json.loads(done.stdout)["model"]["name"], done.stderr) == ("tiny", "")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("someone/nothing", "'someone/nothing' is no folder, and the hub gave no such model"),
        ("./no/such/folder", "'./no/such/folder' is no folder"),
        ("", "empty name"),
        ("a.txt", "'a.txt' is a file"),
        (".", "'.' is not a model: it has no config.json"),
    ],
)
def test_a_wrong_name(refusal_of, model, cause):
    assert cause in refusal_of(model)


def test_a_book_too_short(refusal_of):
    Path("short.txt").write_text("~" * 80)
    message = refusal_of("tiny", ["a.txt", "short.txt"])
    assert "'short.txt' is too short" in message
    assert "80 of the 81 tokens" in message


@pytest.mark.parametrize("module", ["torch", "transformers"])
def test_a_missing_extra_is_named_with_its_remedy(refusal_of, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    message = refusal_of("tiny")
    assert f"needs {module}" in message
    assert "[llm]" in message


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("BertForMaskedLM", SMALL, "not a causal language model: its predictions depend on later tokens"),
        ("BertModel", SMALL, "not a whole causal language model"),
        ("DistilBertForMaskedLM", SMALL, "a distilbert model, not a causal language model"),
        ("BartModel", SMALL | {"decoder_layers": 1}, "a bart model, not a causal language model"),
        ("GPT2LMHeadModel", SMALL | {"vocab_size": 100}, "has 300 tokens, but its model knows only 100"),
    ],
)
def test_a_model_of_the_wrong_kind(refusal_of, kind, settings, cause):
    kind = getattr(transformers, kind)
    save(kind, kind.config_class(**settings), "tiny")
    assert cause in refusal_of("tiny")


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_file(refusal_of, file):
    path = Path("tiny", file)
    path.write_bytes(path.read_bytes()[:100])
    assert "cannot load the model 'tiny'" in refusal_of("tiny")


def test_a_model_without_its_tokenizer(refusal_of):
    for file in Path("tiny").glob("tokenizer*"):
        file.unlink()
    assert "'tiny' has no tokenizer" in refusal_of("tiny")


def amend(file, **changes):
    path = Path("tiny", file)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_quantized_model(refusal_of):
    amend("config.json", quantization_config={"quant_method": "gptq", "bits": 4})
    assert "is quantized" in refusal_of("tiny")


def test_a_models_own_code_never_runs(refusal_of, json_of):
    mark = Path("ran").resolve()
    Path("tiny/own.py").write_text(f"open({str(mark)!r}, 'w').close()")
    amend("config.json", auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"})
    assert json_of(*BOOKS, *QUICK)["model"]["type"] == "gpt2"  # Transformers has this one itself
    amend("tokenizer_config.json", tokenizer_class="Own", auto_map={"AutoTokenizer": ["own.Own", None]})
    assert "the tokenizer of 'tiny' needs code of its own" in refusal_of("tiny")
    amend("config.json", model_type="own")
    assert refusal_of("tiny") == "orderengine: 'tiny' needs code of its own, which orderengine never runs\n"
    assert not mark.exists()


@pytest.mark.parametrize("named_by", ["default", "index", "config"])
def test_pickled_weights_are_never_loaded(refusal_of, monkeypatch, named_by):
    weights = safetensors.torch.load_file("tiny/model.safetensors")
    file = "adapter_model.bin" if named_by == "config" else "pytorch_model.bin"
    torch.save(weights, Path("tiny", file))
    if named_by == "config":
        amend("config.json", transformers_weights=file)
    else:
        Path("tiny/model.safetensors").unlink()
    if named_by == "index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, file)}
        Path("tiny/model.safetensors.index.json").write_text(json.dumps(index))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("a pickle was opened"))
    assert "pickles are never loaded" in refusal_of("tiny")
