"""The look of every plot, and saving one."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import FillBetweenPolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from taylorpg.storage.files import write_whole

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_DASHES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "axes.grid": True,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "grid.alpha": 0.25,
    "legend.fontsize": "small",
    "legend.frameon": False,
    "svg.hashsalt": "taylorpg",
    # A user's name with dollar signs in it is text.
    "text.parse_math": False,
}


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The page's own text still shows a name that the plots' font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int = 1, columns: int = 3, size: tuple[float, float] = (4.8, 3.4)) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}


def band(axes: Axes, x: Any, middle: Any, margin: Any, fit: bool = True, **style: Any) -> Any:
    """A line with its interval shaded. Unless `fit`, the axes do not grow to hold the interval."""
    (line,) = axes.plot(x, middle, **style)
    x, middle = np.asarray(x), np.asarray(middle)
    shade = FillBetweenPolyCollection(
        "x", x, middle - margin, middle + margin, color=line.get_color(), alpha=0.14, lw=0
    )
    axes.add_collection(shade, autolim=fit)
    return line


def steps_axis(axes: Axes, total: float) -> None:
    axes.set(xlabel="environment steps", xlim=(0, total))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def log_scale(axes: Axes, *names: str) -> None:
    """Logarithmic axes with plain labels, since the default ones are mathematical text."""
    for name in names:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def save_figure(figure: Figure, folder: Path, name: str) -> bytes:
    """Write name.png and name.svg, and return the SVG."""
    for kind, metadata in (("png", None), ("svg", {"Date": None})):
        content = io.BytesIO()
        figure.savefig(content, format=kind, dpi=130, metadata=metadata)
        write_whole(folder / f"{name}.{kind}", content.getvalue())
        # Laying out takes longer than drawing, and once is enough.
        figure.set_layout_engine(None)
    return content.getvalue()
