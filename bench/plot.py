#!/usr/bin/env python3
"""Draws one plot from result files of gpuferry-bench, and prints the SVG."""

from __future__ import annotations

import argparse
import math
import sys
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from html import escape
from itertools import cycle
from pathlib import Path

from results import Row, figure, load

WIDTH = 760
TOP = 58
COLOURS = {"ours": ["#1a7f37", "#4ac26b"], "rival": ["#8c959f", "#424a53"]}

Series = list[tuple[str, list[Row]]]
Drawing = tuple[list[str], int]  # SVG elements, and the height that they need


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bars(series: Series) -> Drawing:
    """One bar for the only row of each series."""
    left, longest_bar, pitch = 300, 380, 30
    longest = max(row.value for _, (row,) in series)
    parts = []
    for place, (name, (row,)) in enumerate(series):
        top = TOP + pitch * place
        length = longest_bar * row.value / longest
        parts += [
            text(left - 8, top + 15, name, 'text-anchor="end"'),
            f'<rect x="{left}" y="{top}" width="{length:.1f}" height="21" fill="{COLOURS[row.role][0]}"/>',
            text(left + length + 6, top + 15, f"{figure(row.value)} \u00b5s"),
        ]
    return parts, TOP + pitch * len(series) + 6


def round_times(least: float, most: float) -> list[float]:
    """The marks of an axis that spans these."""
    digits = (1, 2, 5) if most < 100 * least else (1,)
    marks = [digit * 10.0**power for power in range(-3, 10) for digit in digits]
    return marks[bisect(marks, least) - 1 : bisect(marks, most) + 1]


def curves(series: Series) -> Drawing:
    """Time against size, both on a logarithmic scale. The rows of each series are in order of size."""
    left, right, top, bottom = 90, WIDTH - 40, TOP + 20 * len(series) + 10, TOP + 330
    rows = [row for _, of_series in series for row in of_series]
    sizes = {row.bytes: row.shape.rpartition("/")[2] for row in rows}
    times = round_times(min(row.value for row in rows), max(row.value for row in rows))

    def x(size: int) -> float:
        return left + (right - left) * math.log(size / min(sizes)) / (math.log(max(sizes) / min(sizes)) or 1)

    def y(time: float) -> float:
        return bottom - (bottom - top) * math.log(time / times[0]) / math.log(times[-1] / times[0])

    parts = [text(x(size), bottom + 20, name, 'text-anchor="middle" font-size="11"') for size, name in sizes.items()]
    for time in times:
        parts += [
            f'<path d="M{left} {y(time):.0f}H{right}" stroke="#d1d9e0"/>',
            text(left - 10, y(time) + 4, f"{figure(time)} \u00b5s", 'text-anchor="end"'),
        ]
    colours = {role: cycle(shades) for role, shades in COLOURS.items()}
    for place, (name, of_series) in enumerate(series):
        colour = next(colours[of_series[0].role])
        points = [(x(row.bytes), y(row.value)) for row in of_series]
        path = " ".join(f"{across:.1f},{down:.1f}" for across, down in points)
        parts += [
            f'<path d="M{left} {TOP + 20 * place + 6}h24" stroke="{colour}" stroke-width="3"/>',
            text(left + 32, TOP + 20 * place + 10, name),
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>',
            *(f'<circle cx="{across:.1f}" cy="{down:.1f}" r="3" fill="{colour}"/>' for across, down in points),
        ]
    return parts, bottom + 32


@dataclass(frozen=True)
class Plot:
    title: str
    draw: Callable[[Series], Drawing]
    subcommand: str
    shapes: str  # a pattern
    series: list[tuple[str, str, str]]  # the legend, the option that holds the MPI's label, and the method


PLOTS = {
    "halo": Plot(
        "Halo exchange: six faces of a 260\u00b3 array of doubles",
        bars,
        "halo",
        "six-faces",
        [
            ("Hand staging, plain MPICH", "plain", "hand-staged"),
            ("One fused pack, CUDA-aware Open MPI", "aware", "hand-fused"),
            ("gpuferry, plain MPICH", "plain", "fast"),
            ("gpuferry with zero_copy, plain MPICH", "plain", "fast-zero-copy"),
        ],
    ),
    "streams": Plot(
        "A step with a halo exchange: six faces of a 68\u00b3 array of doubles",
        bars,
        "streams",
        "six-faces-68",
        [
            ("One fused pack, CUDA-aware Open MPI", "aware", "hand-fused"),
            ("gpuferry, the host waits", "plain", "fast-host"),
            ("gpuferry, the stream waits", "plain", "fast"),
            ("The same with persistent requests", "plain", "fast-persistent"),
            ("gpuferry, in a graph", "plain", "fast-graph"),
        ],
    ),
    "drop-in": Plot(
        "An unmodified program: half a round trip of device memory",
        curves,
        "drop-in",
        "latency/*B",
        [
            ("CUDA-aware Open MPI alone", "aware", "alone"),
            ("Plain MPICH under gpuferry run", "plain", "drop-in"),
            ("The same with zero_copy", "plain", "drop-in-zero-copy"),
        ],
    ),
    "allreduce": Plot(
        "Allreduce: a sum of doubles in device memory",
        curves,
        "reductions",
        "allreduce/double/*",
        [
            ("Hand staging, plain MPICH", "plain", "hand-staged"),
            ("NCCL", "plain", "nccl"),
            ("gpuferry, plain MPICH", "plain", "fast"),
        ],
    ),
}


def as_svg(plot: Plot, series: Series) -> str:
    first = series[0][1][0]
    sharing = {"mps": "on one GPU under MPS", "exclusive": "with a GPU each"}.get(first.sharing, "on one GPU, in turns")
    parts, height = plot.draw(series)
    heading = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{plot.title}</title>",
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        text(12, 24, plot.title, 'font-size="15" font-weight="bold"'),
        text(12, 43, f"{first.card}; {first.ranks} ranks {sharing}; median time, less is better", 'fill="#59636e"'),
    ]
    return "\n".join([*heading, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="CSV")
    parser.add_argument("--plot", default="halo", choices=PLOTS, help="which one (%(default)s)")
    parser.add_argument("--plain", default="mpich", metavar="LABEL", help="the label of MPICH (%(default)s)")
    parser.add_argument("--aware", default="openmpi-ucx", metavar="LABEL", help="the label of Open MPI (%(default)s)")
    parser.add_argument("--sharing", default="mps", choices=["mps", "time-sliced", "exclusive"])
    parser.add_argument("--ranks", default=2, type=int, metavar="N", help="of the runs to draw (%(default)s)")
    arguments = parser.parse_args()

    plot = PLOTS[arguments.plot]
    wanted = (plot.subcommand, arguments.sharing, arguments.ranks, "ok")
    rows = [
        row
        for row in sorted(load(arguments.files), key=lambda row: row.bytes)
        if (row.subcommand, row.sharing, row.ranks, row.status) == wanted and fnmatchcase(row.shape, plot.shapes)
    ]
    if len({row.card for row in rows}) > 1:
        sys.exit(f"the {plot.subcommand} results are from different cards")
    series = []
    for name, mpi, method in plot.series:
        label = getattr(arguments, mpi)
        found = [row for row in rows if (row.label, row.method) == (label, method)]
        if not found:
            setup = f"the label {label}, {arguments.ranks} ranks and sharing {arguments.sharing}"
            sys.exit(f"there is no {plot.subcommand} result of {method} with {setup}")
        series.append((name, found))
    sys.stdout.buffer.write(as_svg(plot, series).encode())


if __name__ == "__main__":
    main()
