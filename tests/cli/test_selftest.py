"""gpuferry selftest on emulated nodes. Arguments: the build folder, mpiexec, and unittest's own."""

import re
import sys
import unittest

from test_command import MPIEXEC, Case, preload

RANK = ["env", f"LD_PRELOAD={preload()}"]


def table_after(heading, text):
    """The cells of a table by row and column. Both are set apart by two blanks or more."""
    header, *rows = (
        re.split(" {2,}", line.strip()) for line in text.split(heading)[1].split("\n\n")[0].splitlines()[1:]
    )
    return {row[0]: dict(zip(header, row[1:])) for row in rows}


class Selftest(Case):
    def selftest(self, ranks, *words, **variables):
        launcher = [MPIEXEC, "-n", str(ranks), *RANK]
        return self.run_command("selftest", *words, launcher=launcher, **variables).stdout

    def test_every_kind_of_pair_is_found_and_takes_its_ways(self):
        # Ranks 0 to 3 take GPUs 0, 1, 2 and 0; GPU 2 has no peers. Rank 4 counts as another node.
        node = {"EMULATED_VISIBLE_DEVICES": "0,1,2", "EMULATED_PEER_GROUP": "2", "GPUFERRY_RANKS_PER_NODE": "4"}
        text = self.selftest(5, **node)
        self.assertIn("4 ranks on 3 x emulated GPU; no peer access in 6 of 12 directions", text)
        self.assertIn("1 rank on 1 x emulated GPU\n", text)
        table = table_after("Two ranks of each kind", text)
        pairs = ["same GPU (0, 3)", "peer GPUs (0, 1)", "no peer access (0, 2)", "other node (0, 4)"]
        for way, serves in [
            ("protocol=auto", pairs),
            ("protocol=peer", pairs[:2]),
            ("protocol=peer zero_copy=1", pairs[:2]),
            ("protocol=shared", pairs[:3]),
            ("protocol=pipelined", pairs[3:]),
            ("backend=staged", pairs),
            ("on a stream", pairs),
            ("drop-in", pairs),
        ]:
            self.assertEqual(table[way], {pair: "ok" if pair in serves else "ok, another way" for pair in pairs}, way)
        # Within a node a sum needs peer access.
        self.assertEqual(list(table["in a graph"].values()), ["ok", "ok", "ok, 1 not captured", "ok"])
        self.assertRegex(text, r"Passed: \d+ trials right, 0 wrong")

    def test_slabs_that_are_too_small_for_a_graph_are_named(self):
        launcher = [MPIEXEC, "-n", "2", *RANK]
        result = self.run_command("selftest", launcher=launcher, GPUFERRY_PEER_SLAB="0", GPUFERRY_SHARED_SLAB="64K")
        self.assertEqual(table_after("All ranks", result.stdout)["in a graph"]["device"], "not captured")
        self.assertRegex(result.stderr, "Not captured: .*shared_slab")

    def test_the_page_of_speeds_names_the_ways(self):
        text = self.selftest(2, "--speed", "--single-thread")
        self.assertIn("2 ranks on 2 x emulated GPU\n", text)
        self.assertRegex(text, r"backend=auto +protocol=auto +drop-in +MPI alone\n")
        self.assertRegex(text, r"peer GPUs +8 +staged [\d.]+ us +(inline [\d.]+ us +){2}by hand [\d.]+ us\n")
        self.assertRegex(text, r"16M +staged [\d.]+ GB/s +(peer [\d.]+ GB/s +){2}by hand [\d.]+ GB/s\n")
        self.assertNotIn("All ranks", text)

    def test_one_rank_has_nothing_to_time_and_can_do_without_the_drop_in(self):
        self.assertIn("Nothing was timed", self.run_command("selftest", "--speed").stdout)
        self.assertNotIn("drop-in", self.run_command("selftest", "--no-drop-in").stdout)

    def test_a_bad_emulated_node_is_named(self):
        for name, value in [("EMULATED_VISIBLE_DEVICES", "0,0"), ("EMULATED_PEER_GROUP", "none")]:
            self.assertIn(f"{name} is '{value}'", self.run_command("selftest", status=1, **{name: value}).stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
