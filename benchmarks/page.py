"""Writes a run into the manual: each table between its two comments, and the chart."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.results import Comparison, Result, Run

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
CHARTED = {
    "BayesianNB: learn one": "numbers",
    "BayesianNB: score one": "numbers",
    "Scorer.predict_proba_one": "scorer",
    "BayesianNB: score, then learn": "numbers",
    "BayesianNB, numpy batches: learn": "numbers",
    "BayesianNB, numpy batches: score": "numbers",
    "BayesianNB, pandas batches: learn": "numbers",
    "BayesianNB, pandas batches: score": "numbers",
    "bayou learn": "learner",
    "bayou learn --adaptive": "adaptive",
    "bayou evaluate, 1,000,000 rows": "files",
    "bayou score": "score",
    "bayou serve, POST /predict": "serve",
    "Producer.send": "sending",
}
_BLOCK = re.compile(r"^<!-- ([\w -]+) -->\n.*?^<!-- end -->", re.MULTILINE | re.DOTALL)
_COLUMNS = {"Work": 0, "Bayou": 1, "Peer": 6, "Its figure": 2, "Ratio": 3, "Target": 4, "Verdict": 5}


def publish(run: Run, page: Path = PAGE) -> None:
    """A block whose suites are not all in the run stays as it is."""

    def rewritten(block: re.Match[str]) -> str:
        names = block[1].split()
        if names == ["summary"]:
            body = f"{run.machine}.\n\n{report.tally(run)}"
            body += f" Shortfalls and losses:\n\n{table(report.misses(run))}" if report.misses(run) else ""
        elif all(run.suites.get(name) for name in names):
            body = table([each for name in names for each in run.suites[name]])
        else:
            return block[0]
        return f"<!-- {block[1]} -->\n{body}\n<!-- end -->"

    page.write_text(_BLOCK.sub(rewritten, page.read_text()))
    charted = [
        each for work, suite in CHARTED.items() for each in run.suites.get(suite, ()) if each.work == work
    ]
    if charted:
        draw(charted, page.parent / "img" / "benchmarks.png")


def table(results: Sequence[Result]) -> str:
    """Markdown, without the columns that no row fills."""
    rows = list(map(report.cells, results))
    used = {title: place for title, place in _COLUMNS.items() if any(row[place] for row in rows)}
    lines = [list(used), ["---:" if 1 <= place <= 4 else "---" for place in used.values()]]
    lines += [[_marked(row[place]) for place in used.values()] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _marked(cell: str) -> str:
    return f"**{cell.lower()}**" if cell in ("SHORT", "LOSS") else cell


def draw(results: Sequence[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9.5, 0.42 * len(results) + 1), layout="constrained")
    axes, ratios, rows = figure.subplots(), [each.ratio for each in results], range(len(results))
    colours = ["#d1603d" if each.verdict.isupper() else "#15807a" for each in results]
    axes.barh(rows, [ratio - 1 for ratio in ratios], 0.62, left=1, color=colours)
    for row, each in enumerate(results):
        right = max(each.ratio, each.target or 1, 1)
        axes.annotate(
            report.amount(each.ratio, "×"), (right, row), (6, 0), textcoords="offset points", va="center"
        )
    aimed = [(each.target, row) for row, each in enumerate(results) if each.target]
    axes.plot(*zip(*aimed, strict=True), "k|", markersize=17, markeredgewidth=1.6, label="target")
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.set_yticks(rows, [f"{each.work}\nagainst {each.peer}" for each in results], fontsize=8)
    axes.set(
        xscale="log", xlim=(min(0.8 * min(ratios), 0.8), 1.7 * max(ratios)), ylim=(len(results) - 0.4, -0.6)
    )
    axes.set_xlabel("Times as fast as the peer")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
