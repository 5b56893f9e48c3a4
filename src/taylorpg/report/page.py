"""Putting plots and text into one file that asks the network for nothing."""

import base64
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from taylorpg.formatting import format_estimate, format_return
from taylorpg.plotting import save_figure
from taylorpg.report.statistics import Estimate
from taylorpg.storage.files import write_whole


class Plot(NamedTuple):
    source: str
    description: str


def embed(figure: Figure, folder: Path, name: str, description: str) -> Plot:
    """Save a figure under plots/. The page shows it as an image, in which nothing can run."""
    svg = save_figure(figure, folder / "plots", name)
    return Plot(f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", description)


def with_interval(estimate: Estimate | None, digits: int | None = None) -> str:
    if estimate is None:
        return "–"
    show = format_return if digits is None else f"{{:.{digits}f}}".format
    return format_estimate(estimate.value, estimate.interval, show)


def write_page(folder: Path, template: str, **values: Any) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("taylorpg.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(number=format_return, with_interval=with_interval)
    page = folder / "report.html"
    write_whole(page, environment.get_template(template).render(values).encode())
    return page
