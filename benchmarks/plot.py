"""Draw accuracy against cost from the tables in the docs: `python -m benchmarks.plot`."""

from matplotlib.figure import Figure

from benchmarks.datasets import SLOT_BENCHMARKS
from benchmarks.report import IMAGES, read_table

STYLES = {
    "`linear`": ("C0", "o"),
    "`rnn`": ("C1", "o"),
    "`transformer`": ("C2", "o"),
    "`--preset best`": ("C3", "o"),
    "CRFsuite": ("0.45", "s"),
    "Vowpal Wabbit": ("0.45", "^"),
    "spaCy": ("0.45", "D"),
    "Stock `Trainer`": ("0.45", "X"),
}


def main():
    points = {(data, name): (seconds, f1) for data, name, f1, seconds, *_ in read_table("peers")}
    points |= {(data, name): (seconds, f1) for data, name, f1, _, seconds in read_table("transformer")}
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    panels = figure.subplots(1, len(SLOT_BENCHMARKS), sharex=True)
    for data, axes in zip(SLOT_BENCHMARKS, panels, strict=True):
        for name, (colour, marker) in STYLES.items():
            if point := points.get((data, name)):
                seconds, f1 = (float(cell.replace(",", "")) for cell in point)
                axes.plot(seconds, f1, marker, color=colour, markersize=8, label=name.replace("`", ""))
        axes.set(title=data, xscale="log", xlabel="Seconds to train")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Test F1")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)
    figure.savefig(IMAGES / "taggers.png", dpi=100)


if __name__ == "__main__":
    main()
