"""Reads the CSV files of gpuferry-bench."""

from __future__ import annotations

import csv
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    subcommand: str
    label: str
    mpi: str
    card: str
    sharing: str
    ranks: int
    shape: str
    bytes: int
    method: str
    role: str
    status: str
    value: float
    unit: str
    allocations: int

    @property
    def run(self) -> tuple[str, str, str, str, int]:
        return self.subcommand, self.label, self.card, self.sharing, self.ranks


def parse(fields: dict[str, str]) -> Row:
    return Row(
        subcommand=fields["subcommand"],
        label=fields["label"],
        mpi=fields["mpi"],
        card=fields["card"],
        sharing=fields["sharing"],
        ranks=int(fields["ranks"]),
        shape=fields["shape"],
        bytes=int(fields["bytes"]),
        method=fields["method"],
        role=fields["role"],
        status=fields["status"],
        value=float(fields["value"] if fields["status"] == "ok" else "nan"),
        unit=fields["unit"],
        allocations=int(fields["allocations"]),
    )


def load(paths: Iterable[Path]) -> list[Row]:
    """The cells that ran or failed. Of a cell that was run again, the later result stands. Exits on a bad file."""
    cells: dict[object, Row] = {}
    for path in paths:
        try:
            with path.open(newline="", encoding="utf-8-sig") as file:
                rows = [parse(fields) for fields in csv.DictReader(file)]
        except OSError as error:
            sys.exit(f"cannot read {path}: {error.strerror}")
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            sys.exit(f"{path} is not a result file of gpuferry-bench: {error!r}")
        cells.update({(row.run, row.shape, row.method): row for row in rows if row.status != "skipped"})
    if not cells:
        sys.exit("the files hold no results")
    return list(cells.values())


def figure(value: float) -> str:
    """Three digits, or a whole number from 100 up."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
