"""Numbers that might foretell the cost of adding. None needs a merged model, or the books read in turn."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import orderengine as oe

LABELS = {
    "bracket": "the Lie bracket's size over the sum's",
    "length": "the sum's length over the starting weights'",
    "cosine": "the cosines between the deltas",
    "gain": "the fall in loss that the books give alone",
    "shift": "how far each book moves the predictions",
    "overlap": "how far the books move the predictions the same way",
}


class Foresight:
    """With K books, p for predicted probabilities, z for logits and G[i, j] the mean of (p_i - p_0) . (z_j - z_0) / 2:

    - bracket: the length of the sum over i < j of t_i t_j (H_j g_i - H_i g_j), over that of the sum of the deltas.
      t_i is the length of delta i over that of gradient i, which for a short reading by SGD is rate x steps.
    - cosine: K - 1 times the mean cosine between two deltas.
    - gain: K - 1 times the mean fall in loss.
    - shift: K - 1 times the trace of G. G[i, i] is the Kullback-Leibler divergence, averaged over both directions.
    - overlap: the sum of the other entries of G.

    Args:
        start, deltas: `(seeds, P)` and `(seeds, books, P)`.
        samples: Text of each book's kind, for its gradient and Hessian. `data` is for everything else.
    """

    def __init__(
        self, net: oe.Network, start: np.ndarray, deltas: np.ndarray, data: oe.Dataset, samples: Sequence[oe.Dataset]
    ) -> None:
        from scipy.special import softmax  # noqa: PLC0415

        self._net, self._start, self._samples = net, start, samples
        self._distinct = {id(sample): sample for sample in samples}
        self._products = np.einsum("sip,sjp->sij", deltas, deltas, dtype=np.float64)
        self._lengths = np.sqrt(np.einsum("sii->si", self._products))
        gradients = {key: oe.gradient(net, start, sample) for key, sample in self._distinct.items()}
        directions = np.stack([gradients[id(sample)] for sample in samples], axis=1)
        self._times = self._lengths / np.linalg.norm(directions, axis=-1)
        self._moves = self._times[..., np.newaxis] * directions
        losses, grams = [], []
        for own, moved in zip(start, deltas, strict=True):
            models = np.vstack([own, own + moved])
            logits = oe.predict(net, models, data).reshape(len(models), data.y.size, -1)
            chances = softmax(logits, axis=-1)
            losses.append(-np.log(chances[:, np.arange(data.y.size), data.y.ravel()]).mean(axis=1))
            changes = chances[1:] - chances[0], logits[1:] - logits[0]
            grams.append(np.einsum("ipv,jpv->ij", *changes, dtype=np.float64) / 2 / data.y.size)
        self._gains, self._grams = np.array([loss[0] - loss[1:] for loss in losses]), np.array(grams)

    def of_first(self, count: int) -> dict[str, np.ndarray]:
        """Each of `LABELS`, for each seed's first `count` books."""
        products, grams, lengths = self._products[:, :count, :count], self._grams[:, :count, :count], self._lengths
        total, shifts = np.sqrt(products.sum(axis=(1, 2))), np.einsum("sii->s", grams)
        cosines = products / lengths[:, :count, np.newaxis] / lengths[:, np.newaxis, :count]
        return {
            "bracket": np.linalg.norm(self._bracket(count), axis=-1) / total,
            "length": total / np.linalg.norm(self._start, axis=-1),
            "cosine": cosines.sum(axis=(1, 2)) / count - 1,
            "gain": (count - 1) * self._gains[:, :count].mean(axis=1),
            "shift": (count - 1) * shifts,
            "overlap": grams.sum(axis=(1, 2)) - shifts,
        }

    def _bracket(self, count: int) -> np.ndarray:
        """Books that share a sample share a Hessian, and so one product with it."""
        vectors: dict[int, np.ndarray] = {}
        for book, sample in enumerate(self._samples[:count]):
            others = self._moves[:, :book].sum(axis=1) - self._moves[:, book + 1 : count].sum(axis=1)
            vectors[id(sample)] = vectors.get(id(sample), 0) + self._times[:, book, np.newaxis] * others
        products = (
            oe.hvp(self._net, self._start, self._distinct[key], along.astype(np.float32))
            for key, along in vectors.items()
        )
        return np.asarray(sum(products))
