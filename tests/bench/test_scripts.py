"""The report's verdicts and the plot, on made-up results."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

BENCH = Path(__file__).resolve().parents[2] / "bench"
HEADING = (
    "subcommand,label,mpi,card,sharing,ranks,shape,bytes,method,role,status,value,unit,spread,samples,allocations,note"
)


def row(label, method, value, subcommand="halo", shape="six-faces", card="Card <1>", sharing="mps", size=8):
    role = "rival" if method.startswith("hand") else "ours"
    status = "failed" if value == "" else "ok"
    return f'{subcommand},{label},MPI,"{card}",{sharing},2,{shape},{size},{method},{role},{status},{value},us,0,9,0,""'


def run(script, *rows, heading=HEADING, options=()):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "results.csv"
        path.write_text("\n".join([heading, *rows]))
        words = [sys.executable, "-B", BENCH / script, path, *options]
        return subprocess.run(words, capture_output=True, encoding="utf-8")


def outcome(goal, *rows):
    (line,) = (line for line in run("report.py", *rows).stdout.splitlines() if line.startswith(f"| {goal}"))
    return [cell.strip() for cell in line.split("|")[-3:-1]]


RIVAL = row("openmpi-ucx", "hand-fused", 200)


class Report(unittest.TestCase):
    def test_goal_across_two_mpis(self):
        self.assertEqual(outcome("Six faces", RIVAL, row("mpich", "fast", 50)), ["4 (six-faces)", "met"])
        self.assertEqual(
            outcome("Six faces", RIVAL, row("mpich", "fast", 100)), ["2 (six-faces)", "**missed** in 1 of 1"]
        )

    def test_later_result_stands(self):
        self.assertEqual(outcome("Six faces", RIVAL, row("mpich", "fast", 80), row("mpich", "fast", 50))[1], "met")

    def test_failure_is_a_miss(self):
        self.assertEqual(
            outcome("Six faces", RIVAL, row("mpich", "fast", "")), ["failed (six-faces)", "**missed** in 1 of 1"]
        )

    def test_other_setups_are_not_compared(self):
        for other in ({"card": "Card 2"}, {"sharing": "time-sliced"}):
            rival = row("openmpi-ucx", "hand-fused", 200, **other)
            self.assertEqual(outcome("Six faces", rival, row("mpich", "fast", 50))[1], "not measured")

    def test_emulated_device_does_not_count(self):
        rows = [row("mpich", "fast", 50, card="emulated"), row("openmpi-ucx", "hand-fused", 200, card="emulated")]
        self.assertEqual(outcome("Six faces", *rows)[1], "does not count")

    def test_absent_shapes_are_named(self):
        rows = [row("mpich", "staged", 102, "p2p", "16B"), row("mpich", "hand-staged", 100, "p2p", "16B")]
        measured, verdict = outcome("staged keeps up", *rows)
        self.assertEqual(measured, "1.02 (16B)")
        self.assertRegex(verdict, "^met, but not measured on `64KiB .* y-face`$")

    def test_foreign_file_is_refused(self):
        result = run("report.py", "1,2", heading="a,b")
        self.assertEqual(result.returncode, 1)
        self.assertIn("is not a result file", result.stderr)


class Plot(unittest.TestCase):
    def test_bars_are_to_scale(self):
        rows = [row("mpich", "hand-staged", 400), RIVAL, row("mpich", "fast", 100), row("mpich", "fast-zero-copy", 40)]
        bars = ElementTree.fromstring(run("plot.py", *rows).stdout).findall("{*}rect")[1:]
        widths = [float(bar.get("width")) for bar in bars]
        self.assertEqual([width / widths[0] for width in widths], [1, 0.5, 0.25, 0.1])

    def test_curves_are_on_logarithmic_scales(self):
        rows = [
            row("mpich", method, time, "reductions", f"allreduce/double/{size}B", size=size)
            for method in ("hand-staged", "nccl", "fast")
            for size, time in ((4096, 2000), (8, 2), (64, 20))
        ]
        curves = ElementTree.fromstring(run("plot.py", *rows, options=["--plot", "allreduce"]).stdout)
        for curve in curves.findall("{*}polyline"):
            first, second, third = ([float(at) for at in point.split(",")] for point in curve.get("points").split())
            for axis in 0, 1:
                self.assertAlmostEqual((second[axis] - first[axis]) / (third[axis] - first[axis]), 1 / 3, 2)
        self.assertEqual(len(curves.findall("{*}polyline")), 3)

    def test_absent_result_is_named(self):
        self.assertIn("no halo result of hand-staged", run("plot.py", RIVAL).stderr)


if __name__ == "__main__":
    unittest.main()
