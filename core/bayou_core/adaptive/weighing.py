"""How much to trust each term and each member, learned from the log loss of each prediction.

A member's logits are a weighted sum of its terms. The stack is a weighted sum of the members. The answer
pools those seven by their recent loss, so it is still linear in the terms, and can be explained exactly.
"""

import math

from bayou_core.adaptive.state import (
    FAST,
    FAST_HALF_LIFE,
    MEMBERS,
    RECENT,
    RECENT_HALF_LIFE,
    STACK,
    STEADY,
    Core,
    scale_of,
)
from bayou_core.columns import Floats, Rows
from bayou_core.jit import formula, in_place

START, PRIOR_START, JOINT_START = 0.5, 0.5, 0.5
"""The first weight of a feature, of the class prior and of the joint density."""
FLOOR = 5.0
"""One feature can put a class at most this far behind the class that it fits best, in log likelihood."""
WIDE_FLOOR = 20.0
"""The same for the class prior and the joint density."""
RATE = 0.2
BIAS_RATE = 0.25
STACK_RATE = 0.1
MOST_SQUARES = 1e4
"""AdaGrad's steps stop shrinking here, so that an old model can still change."""
SHARPNESS = 0.3
MEMORY = 0.99
SPAN = 35.0
MINLOSS = 0.0
T1 = 12.0
T2 = 8.0
K1 = 0.001
K2 = 0.001
CAP1 = 0.05
CAP2 = 0.03
WORST_LOSS = 14.0


@in_place
def clip(terms: Floats, best: Floats) -> None:
    """Make each of [class, term] relative to its best class, and bound it."""
    size = len(best)
    best[:] = -math.inf
    for c in range(len(terms)):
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
        clip(terms[member], gathered)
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
    least, total = core.losses[0], 0.0
    for loss in core.losses:
        least = min(least, loss)
    for member in range(MEMBERS + 1):
        shares[member] = math.exp(SHARPNESS * (least - core.losses[member]))
        total += shares[member]
    for member in range(MEMBERS):
        shares[member] = (shares[member] + shares[MEMBERS] * core.weights[STACK, member, 0]) / total


@formula
def _best(core: Core, scale: int) -> float:
    least = math.inf
    for member in range(MEMBERS):
        least = min(least, core.losses[member]) if scale_of(member) == scale else least
    return least


@in_place
def forget(core: Core) -> None:
    """Let one event's time pass. A scale forgets faster for as long as a quicker one clearly beats it."""
    fast, recent, steady = _best(core, FAST), _best(core, RECENT), _best(core, STEADY)
    core.stamps[FAST] *= 2 ** (1 / FAST_HALF_LIFE)
    core.stamps[RECENT] *= 2 ** (1 / RECENT_HALF_LIFE) + min(K1 * max(recent - fast - T1, 0.0), CAP1)
    core.stamps[STEADY] *= 1 + min(K2 * max(steady - recent - T2, 0.0), CAP2)


@in_place
def softmax(logits: Floats, out: Floats) -> None:
    best, total = -math.inf, 0.0
    for logit in logits:
        best = max(best, logit)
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
    softmax(out, out)


@formula
def _descend(pair: Floats, gradient: float, rate: float, least: float) -> None:
    """One step of AdaGrad (Duchi, Hazan and Singer, 2011)."""
    squares = pair[1] + gradient * gradient
    pair[0] = max(pair[0] - rate * gradient / math.sqrt(1 + squares), least)
    pair[1] = min(squares, MOST_SQUARES)


@in_place
def correct(
    core: Core,
    slots: Rows,
    terms: Floats,
    logits: Floats,
    y: int,
    weight: float,
    error: Floats,
    slopes: Floats,
) -> None:
    """Learn from the truth `y` about an event that `weigh` has scored."""
    felt = 0.0
    for member in range(MEMBERS + 1):
        softmax(logits[member], error)
        loss = min(-math.log(error[y]), WORST_LOSS)
        core.losses[member] += weight * loss
        felt += loss / (MEMBERS + 1)
        error[y] -= 1
        if member == MEMBERS:
            break
        slopes[:] = 0.0
        for c in range(len(error)):
            _descend(core.biases[c, member], weight * error[c], BIAS_RATE, -math.inf)
            for j in range(len(slots)):
                slopes[j] += error[c] * terms[member, c, j]
        for j in range(len(slots)):
            _descend(core.weights[slots[j], member], weight * slopes[j], RATE, 0.0)
    memory = (
        math.exp(-weight * (loss + MINLOSS) / SPAN)
        if SPAN > 0
        else math.exp(weight * felt / SPAN)
        if SPAN < 0
        else MEMORY
    )
    for member in range(MEMBERS + 1):
        core.losses[member] *= memory
    for member in range(MEMBERS):
        slope = 0.0
        for c in range(len(error)):
            slope += error[c] * logits[member, c]
        _descend(core.weights[STACK, member], weight * slope, STACK_RATE, 0.0)
