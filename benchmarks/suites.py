"""Every suite, in the order of a run. Each takes a `Bench` and yields results, and its docstring names it."""

from collections.abc import Callable, Iterable

from benchmarks import files, freshness, learner, library, scale, sending, serving, shapes, startup, variants
from benchmarks.bench import Bench
from benchmarks.quality import main as print_quality
from benchmarks.results import Result


def quality(bench: Bench) -> Iterable[Result]:
    """Accuracy and calibration"""
    print_quality(["--data", str(bench.data)] if bench.data else [])
    return ()


SUITES: dict[str, Callable[[Bench], Iterable[Result]]] = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        *(library.numbers, library.flags, library.categories, library.text),
        *(shapes.shapes, shapes.batches, shapes.scaling, files.data),
        *(freshness.scorer, learner.learner, learner.topic_shapes, variants.events, variants.adaptive),
        *(files.files, sending.sending, serving.score, serving.serve, freshness.freshness),
        *(startup.startup, scale.backlog, scale.scale_out, scale.capacity, quality),
    )
}
