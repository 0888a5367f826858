"""Uses an installed orderengine as its users would. Run it outside the checkout.

check_install.py jobs with|without   runs the main jobs, and prints a digest of their results; is there CUDA code?
check_install.py EXTRA               uses what the extra adds; without the extra, prints the remedy and exits with 3
"""

import contextlib
import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import orderengine as oe

NET = oe.MLP([8, 16, 3])
X = np.random.default_rng(0).integers(-4, 5, (64, 8)) / 4
DATA = oe.Dataset(X, X[:, :3].argmax(axis=1))
ORDERS = oe.orders.shuffled(len(DATA), seeds=range(2))


def command(*arguments: str) -> str:
    done = subprocess.run(["orderengine", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def trained(backend: str = "cpu") -> oe.Result:
    return oe.train(NET, DATA, ORDERS, init=NET.init(0), optimizer=oe.Adam(0.01), batch_size=32, backend=backend)


def jobs(nvcc: str) -> None:
    absent = "this build has no cuda back end" in oe.info()["unavailable"].get("cuda", "")
    assert absent == (nvcc == "without"), oe.info()
    assert json.loads(command("commute", "--json", "--steps", "300"))["verdict"]["order"]["answer"] == "matters"
    assert json.loads(command("study", "forgetting", "--json", "--seeds", "20"))["forgetting"]["verdict"] == "holds"
    runs = oe.sweep(NET, DATA, ORDERS, optimizer=oe.Adam(0.01), batch_size=32, out="sweep.zarr")
    assert np.allclose(runs.delta_norm, np.linalg.norm(trained().deltas, axis=1))
    print(hashlib.sha256(trained().weights.tobytes() + runs.final_loss.values.tobytes()).hexdigest())


def use_dask() -> None:
    with contextlib.suppress(TypeError):  # which comes only after the check for Dask
        oe.sweep(NET, DATA, ORDERS, optimizer=oe.SGD(), client="none")  # type: ignore[arg-type]
    from distributed import Client  # noqa: PLC0415

    with Client(n_workers=1, dashboard_address=None) as client:
        assert oe.sweep(NET, DATA, ORDERS, optimizer=oe.SGD(), client=client).finished.all()


def use_torch() -> None:
    net, weights = oe.from_torch(oe.to_torch(NET, NET.init(0)))
    assert net == NET
    assert np.array_equal(weights, NET.init(0))


def use_triton() -> None:
    assert np.allclose(trained("triton").weights, trained().weights, atol=1e-4)


def use_llm() -> None:
    for name, text in (("a.txt", "Sing, O goddess, the anger. "), ("b.txt", "Dorothy lived in Kansas. ")):
        Path(name).write_text(text * 200)
    quick = ["commute", "a.txt", "b.txt", "--model", "tiny", "--seeds", "1", "--steps", "2", "--json"]
    Path("tiny").mkdir()
    try:
        command(*quick)
    except RuntimeError as refusal:
        if "pip install" in str(refusal):
            raise
    import transformers  # noqa: PLC0415

    tokenizer = transformers.ByT5Tokenizer()
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, n_positions=16)
    tokenizer.save_pretrained("tiny")
    transformers.GPT2LMHeadModel(config).save_pretrained("tiny")
    assert json.loads(command(*quick))["distance"]["order"] > 0


def main(name: str, *arguments: str) -> None:
    assert "site-packages" in oe.__file__, oe.__file__
    if name == "jobs":
        return jobs(*arguments)
    try:
        return {"dask": use_dask, "llm": use_llm, "torch": use_torch, "triton": use_triton}[name]()
    except (ImportError, RuntimeError, oe.BackendUnavailable) as refusal:
        if not (remedy := re.search(r"pip install '?orderengine\[\w+\]'?", str(refusal))):
            raise
        print(remedy[0])
        sys.exit(3)


if __name__ == "__main__":
    main(*sys.argv[1:])
