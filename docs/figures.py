"""Draws the picture on the model's page: `python -m docs.figures`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from bayou import BayesianNB, Beta, NormalInverseGamma

LEVELS = {"mle": ("MLE", "#d1603d"), "map": ("MAP", "#7a5ea8"), "predictive": ("predictive", "#15807a")}


def density(values, prior, inference, queries):
    model = BayesianNB(priors={"x": prior}, inference=inference)
    model.learn_many([{"x": value} for value in values], ["class"] * len(values))
    return np.exp([model.log_likelihood({"x": x}, "class") for x in queries])


def draw_flag(axes):
    theta = np.linspace(0, 1, 200)
    axes.plot(theta, stats.beta.pdf(theta, 4, 1), "--", color="0.35", label="likelihood θ³, scaled")
    axes.plot(theta, stats.beta.pdf(theta, 2, 2), ":", color="0.35", label="prior Beta(2, 2)")
    axes.fill_between(theta, stats.beta.pdf(theta, 5, 2), color="0.85", label="posterior Beta(5, 2)")
    for inference, (name, colour) in LEVELS.items():
        (chance,) = density([1, 1, 1], Beta(2, 2), inference, [1])
        axes.axvline(chance, color=colour, label=f"{name}: {chance:.2f}")
    axes.set(title="A flag that was 1 three times", xlabel="θ, the chance of a 1")


def draw_number(axes):
    sample, queries = [1, 4, 5, 6, 9], np.linspace(-6, 16, 300)
    for inference, (name, colour) in LEVELS.items():
        curve = density(sample, NormalInverseGamma(3, 1, 1, 4), inference, queries)
        axes.plot(queries, curve, color=colour, label=name)
    axes.plot(sample, [0.003] * 5, "k|", markersize=12, label="the sample")
    axes.set(title="A number, under NormalInverseGamma(3, 1, 1, 4)", xlabel="the next value")


if __name__ == "__main__":
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    for draw, axes in zip((draw_flag, draw_number), panels, strict=True):
        draw(axes)
        axes.set(ylabel="density", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left", fontsize=9)
    figure.savefig(Path(__file__).parent / "img" / "inference.png", dpi=110)
