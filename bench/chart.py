"""Draws the ratios of the page's tables against peers."""

import re

from harness import PAGE
from matplotlib.figure import Figure


def draw() -> None:
    tables = "".join(PAGE.read_text().split(f"<!-- {table} -->")[1] for table in ("fastest", "peers"))
    rows = re.findall(r"^\| (.*?) \| ([\d.]+) times .* \| ([\d.]+) times \|", tables, re.MULTILINE)
    works = [f"{work}  ({ratio})" for work, ratio, _ in rows]
    reach = [float(target) for _, _, target in rows]
    figure = Figure(figsize=(11, 0.35 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    axes.barh(works, [float(ratio) - 1 for _, ratio, _ in rows], left=1)
    axes.scatter(reach, works, marker="|", s=300, color="black", label="target")
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    axes.set_xlabel("ortserve's rate over the peer's")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(PAGE.with_suffix(".png"), dpi=80)
