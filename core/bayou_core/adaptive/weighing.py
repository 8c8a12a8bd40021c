"""How much to trust each term and each member, learned from the log loss of each prediction.

A member's logits are a weighted sum of its terms. The stack is a weighted sum of the members. The answer
pools those seven by their recent loss, so it is still linear in the terms, and can be explained exactly.
"""

import math

from bayou_core.adaptive.state import CLASS_PRIOR, MEMBERS, STACK, STEADY, Core, scale_of
from bayou_core.columns import Floats, Rows
from bayou_core.families.number_cells import N
from bayou_core.jit import formula, in_place

START = 0.5
"""Each term's first weight."""
FLOOR = 5.0
"""One feature can put a class at most this far behind the class that it fits best, in log likelihood."""
WIDE_FLOOR = 20.0
"""The same for the class prior and the joint density."""
RATE, BIAS_RATE, STACK_RATE = 0.2, 0.15, 0.15
MOST_SQUARES = 1e4
"""AdaGrad's steps stop shrinking here, so that an old model can still change."""
SHARPNESS = 0.5
"""A member's part in the answer falls as exp(-SHARPNESS × its recent loss)."""
MEMORY = 35.0
"""Losses fade over this much further loss. A span in events would forget a rare class between sightings."""
WORST_LOSS = 14.0
OVERTAKEN = 6.0
"""The lead in recent loss at which quicker members are taken to have outdated the steady ones."""


@formula
def _clip(terms: Floats, best: Floats) -> None:
    """Make each of [class, term] relative to its best class, and bound it."""
    size = len(best)
    for j in range(size):
        best[j] = terms[0, j]
    for c in range(1, len(terms)):
        for j in range(size):
            best[j] = terms[c, j] if terms[c, j] > best[j] else best[j]
    for c in range(len(terms)):
        for j in range(size):
            gap, floor = terms[c, j] - best[j], -FLOOR if j < size - 2 else -WIDE_FLOOR
            terms[c, j] = gap if gap > floor else floor


@in_place
def weigh(core: Core, slots: Rows, terms: Floats, gathered: Floats, logits: Floats) -> None:
    """Fill `logits[member, class]`, and the row after those with the stack's."""
    logits[MEMBERS] = 0.0
    for member in range(MEMBERS):
        _clip(terms[member], gathered)
        for j in range(len(slots)):
            gathered[j] = core.weights[slots[j], member, 0]
        for c in range(logits.shape[1]):
            logit = core.biases[c, member, 0]
            for j in range(len(slots)):
                logit += gathered[j] * terms[member, c, j]
            logits[member, c] = logit
            logits[MEMBERS, c] += core.weights[STACK, member, 0] * logit


@in_place
def trust(core: Core, shares: Floats) -> None:
    """Each member's part in the answer, its part in the stack included."""
    for member in range(MEMBERS + 1):
        shares[member] = -SHARPNESS * core.losses[0, member]
    _softmax(shares[: MEMBERS + 1], shares)
    for member in range(MEMBERS):
        shares[member] += shares[MEMBERS] * core.weights[STACK, member, 0]


@in_place
def _softmax(logits: Floats, out: Floats) -> None:
    best, total = -math.inf, 0.0
    for c in range(len(logits)):
        best = max(best, logits[c])
    for c in range(len(logits)):
        out[c] = math.exp(logits[c] - best)
        total += out[c]
    for c in range(len(logits)):
        out[c] /= total


@in_place
def answer(core: Core, logits: Floats, shares: Floats, out: Floats) -> None:
    trust(core, shares)
    out[:] = 0.0
    for member in range(MEMBERS):
        for c in range(len(out)):
            out[c] += shares[member] * logits[member, c]
    _softmax(out, out)


@formula
def _descend(pair: Floats, gradient: float, rate: float, least: float) -> None:
    """One step of AdaGrad."""
    squares = pair[1] + gradient * gradient
    pair[0] = max(pair[0] - rate * gradient / math.sqrt(1 + squares), least)
    pair[1] = min(squares, MOST_SQUARES)


@in_place
def correct(
    core: Core, slots: Rows, terms: Floats, logits: Floats, y: int, weight: float, spare: Floats
) -> None:
    """Learn from the truth `y` about an event that `weigh` has scored."""
    error, slopes = spare[0, : logits.shape[1]], spare[1, : len(slots)]
    common = _commonness(core, y, len(error))
    for member in range(MEMBERS + 1):
        _softmax(logits[member], error)
        loss = weight * min(-math.log(error[y]), WORST_LOSS)
        core.losses[0, member] += loss
        core.losses[1, member] += loss * common
        error[y] -= 1
        if member == MEMBERS:
            break
        slopes[:] = 0.0
        for c in range(len(error)):
            _descend(core.biases[c, member], weight * error[c], BIAS_RATE, -math.inf)
            for j in range(len(slots)):
                slopes[j] += error[c] * terms[member, c, j]
        for j in range(len(slots)):
            if slopes[j]:
                _descend(core.weights[slots[j], member], weight * slopes[j], RATE, 0.0)
    # The error and the loss are now the stack's.
    for member in range(MEMBERS):
        slope = 0.0
        for c in range(len(error)):
            slope += error[c] * logits[member, c]
        _descend(core.weights[STACK, member], weight * slope, STACK_RATE, 0.0)
    multiply(core.losses, math.exp(-loss / MEMORY))


@formula
def multiply(matrix: Floats, factor: float) -> None:
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            matrix[i, j] *= factor


@formula
def _commonness(core: Core, y: int, width: int) -> float:
    """A class's weight, as a share of the commonest class's."""
    counts, most = core.cells[CLASS_PRIOR, STEADY, 1:, N], 1e-300
    for c in range(width):
        most = max(most, counts[c])
    return float(counts[y] / most)


@formula
def _lag(losses: Floats) -> float:
    steady = quicker = math.inf
    for member in range(MEMBERS):
        if scale_of(member) == STEADY:
            steady = min(steady, losses[member])
        else:
            quicker = min(quicker, losses[member])
    return steady - quicker


@formula
def is_outdated(core: Core) -> bool:
    """It must show in the common classes too, or one burst of a rare class would erase a long memory."""
    return _lag(core.losses[0]) > OVERTAKEN and _lag(core.losses[1]) > OVERTAKEN / 2
