"""Plots which neurons of a model fire on which words of a text, and how sparse each layer is."""

import argparse
import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dragon_iree import DragonError, models

TEXT = "ROMEO: My lord, the king is dead. JULIET: My love, the king is come. ROMEO: My lord, my love is dead."
NEURONS_FOR_A_WORD = 2


def words_of(model: models.Model, text: str) -> tuple[list[int], list[str], np.ndarray]:
    """The text's ids, its words, and the word in which each token ends."""
    if model.tokenizer is None:
        raise DragonError("the model has no tokenizer; build it with --tokenizer")
    ids = model.tokenizer.encode(text)
    words = list(re.finditer(r"\s*\S+", model.tokenizer.decode(ids)))
    if not words:
        raise DragonError("--text: needs a word")
    ends = [len(model.tokenizer.decode(ids[: count + 1])) for count in range(len(ids))]
    owners = np.searchsorted([word.end() for word in words], ends).clip(max=len(words) - 1)
    return ids, [word[0].strip() for word in words], owners


def plot(model: models.Model, text: str, layer: int) -> Figure:
    ids, words, owners = words_of(model, text)
    a, ay = model.activations(ids)
    if not -len(a) <= layer < len(a):
        raise DragonError(f"--layer: got {layer}, and the model has {len(a)}")
    # [words, H * N]: the most that each neuron fires within each word.
    by_token = ay[layer].swapaxes(0, 1).reshape(len(ids), -1)
    firing = np.stack([by_token[owners == word].max(0, initial=0) for word in range(len(words))])
    # A neuron is a word's own if it fires there, wherever the word stands, and little elsewhere.
    chosen: list[int] = []
    for word in dict.fromkeys(words):
        here = np.array(words) == word
        margin = firing[here].min(0) - firing[~here].max(0, initial=0)
        chosen += [each for each in np.argsort(-margin)[:NEURONS_FOR_A_WORD] if each not in chosen]

    figure = Figure(figsize=(5 + 0.3 * len(words), 2 + 0.2 * len(chosen)), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[0.3 * len(words) + 1, 3])
    shown = firing[:, chosen].T
    image = left.imshow(shown / shown.max(1, keepdims=True).clip(1e-30), cmap="Blues", aspect="auto", vmin=0)
    # A $ in the text would start a formula.
    left.set_xticks(range(len(words)), words, rotation=90, parse_math=False)
    left.set_yticks(range(len(chosen)), ["{}.{}".format(*divmod(each, a.shape[3])) for each in chosen])
    left.set(title=f"a * y in layer {layer % len(a)}", ylabel="head.neuron")
    figure.colorbar(image, label="share of the neuron's peak")
    for shift, name, neurons in ((-0.2, "a", a), (0.2, "a * y", ay)):
        right.bar(np.arange(len(a)) + shift, 100 * (neurons != 0).mean((1, 2, 3)), 0.4, label=name)
    right.set(title="neurons that fire on a token", xlabel="layer", ylabel="%", xticks=range(len(a)))
    right.legend()
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a bundle that `dragon-iree build --checkpoint` wrote")
    parser.add_argument("--text", default=TEXT)
    parser.add_argument("--layer", type=int, default=-1, help="default: the last")
    parser.add_argument("-o", "--output", type=Path, default=Path("out/neurons.png"))
    options = parser.parse_args()
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        plot(models.load(options.model), options.text, options.layer).savefig(options.output)
    except (DragonError, OSError, ValueError) as error:
        raise SystemExit(f"neurons.py: {error}") from None
    print(options.output)
