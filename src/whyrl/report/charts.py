"""Charts as inline SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

INK = "#1f5fa8"


def curve(metrics: Sequence[Mapping[str, Any]], name: str) -> Markup:
    """One metric against the step."""
    lines = [line for line in metrics if line.get(name) is not None]
    figure = Figure(figsize=(3.6, 2.1), layout="constrained")
    axes = figure.add_subplot(xlabel="step")
    axes.plot([line["step"] for line in lines], [line[name] for line in lines], ".-", color=INK)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
