"""The picture in docs/speed.md."""

import matplotlib.pyplot as plt
import numpy as np


def draw(rows: list[tuple[str, str, float, float, float, float]], path: str) -> None:
    """Each row is a workload, its fastest peer, and the seconds and megabytes of regpipe and of that peer."""
    names, peers, *numbers = zip(*rows)
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.6), sharey=True, layout="constrained")
    place = np.arange(len(rows))
    for axis, own, theirs, title, style in zip(
        axes, numbers[:2], numbers[2:], ("Seconds", "Peak memory, MB"), ("{:.2f}", "{:,.0f}")
    ):
        axis.bar_label(axis.barh(place - 0.2, own, 0.38, color="#1f6fb2", label="regpipe"), fmt=style, padding=3)
        axis.bar_label(
            axis.barh(place + 0.2, theirs, 0.38, color="#b8bfc7", label="fastest peer"), fmt=style, padding=3
        )
        axis.set(title=title, xticks=[], xlim=(0, 1.15 * max(*own, *theirs)))
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].set_yticks(place, [f"{name}\n({peer})" for name, peer in zip(names, peers)])
    axes[0].invert_yaxis()
    axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)
