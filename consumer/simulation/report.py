"""Compare runs with `always`, in figures and in a plot."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from consumer.simulation.run import Run


def title(run: Run) -> str:
    name = run.settings.name
    return f"{name}, ε = {run.settings.epsilon:g}" if name in ("default", "paper") else name


def gaps(run: Run, always: Run, score: str = "f1") -> dict[int, float]:
    """How far the served model is below `always`, by events seen, wherever `always` was run."""
    pairs = zip(run.points[1:], always.points[1:], strict=True)
    return {
        ours.events: getattr(best, score) - getattr(ours, score)
        for ours, best in pairs
        if getattr(best, score) is not None
    }


def summarise(run: Run, always: Run) -> dict[str, Any]:
    slots, intents = (list(gaps(run, always, score).values()) for score in ("f1", "intent_accuracy"))
    batches, last = run.points[1:], run.points[-1]
    return {
        "policy": run.settings.name,
        "epsilon": run.settings.epsilon,
        "final_f1": last.f1,
        "mean_gap": fmean(slots) if slots else None,
        "worst_gap": max(slots, default=None),
        "final_intent_accuracy": last.intent_accuracy,
        "mean_intent_gap": fmean(intents) if intents else None,
        "worst_intent_gap": max(intents, default=None),
        "suspects": last.suspects,
        "seconds": run.seconds,
        "retrained_share": fmean(point.retrain is not None for point in batches),
        "speed_up": always.seconds / run.seconds,
        "points": [point._asdict() for point in run.points],
    }


def draw(runs: Sequence[Run], path: Path) -> None:
    figure = Figure(figsize=(8, 6), layout="constrained")
    quality, cost = figure.subplots(2, sharex=True)
    draw_on(quality, cost, runs)
    figure.savefig(path, dpi=120)


def draw_on(quality: Axes, cost: Axes, runs: Sequence[Run]) -> None:
    """F1 and cumulative cost over the stream, with a dot on each retrain."""
    has_slots = runs[0].points[-1].f1 is not None
    for number, run in enumerate(runs):
        is_always = run.settings.name == "always"
        style: dict[str, Any] = {"color": "0.3", "linestyle": "--"} if is_always else {"color": f"C{number}"}
        style["zorder"] = 2 + len(runs) - number  # Where lines coincide, the first policy shows.
        events = np.array([point.events for point in run.points])
        f1 = np.array([(point.f1 if has_slots else point.intent_accuracy) or 0.0 for point in run.points])
        spent = np.cumsum([0.0, *(point.seconds for point in run.points[1:])])
        marked = np.array([point.retrain is not None and not is_always for point in run.points])
        quality.plot(events[f1 > 0], f1[f1 > 0], label=title(run), **style)
        cost.plot(events, spent, **style)
        for axes, values in (quality, f1), (cost, spent):
            axes.plot(events[marked], values[marked], "o", color=style["color"])
    quality.set(ylabel=f"Test {'F1' if has_slots else 'intent accuracy'} of the served model")
    quality.legend(title="Dots mark retrains", frameon=False)
    cost.set(xlabel="Events", ylabel="Cumulative seconds")
    for axes in (quality, cost):
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
