"""Matplotlib figures as SVG, in which users' text stays text."""

import io
import os
import warnings
from collections.abc import Callable
from typing import Any

from hcan.variables import matplotlib_folder, not_yet_set

os.environ.update(not_yet_set(matplotlib_folder()))

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

__all__ = ["BLUE", "GREY", "ORANGE", "Axes", "Figure", "to_svg"]

BLUE, GREY, ORANGE = "#1f63a8", "#9aa3ad", "#d9650d"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hcan",  # the same data give the same bytes
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def to_svg(draw: Callable[[Figure], None], inches: tuple[float, float]) -> bytes:
    # The browser sets the text, so a glyph that Matplotlib's font lacks is no loss.
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure, svg = Figure(inches, layout="tight"), io.BytesIO()
        draw(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
