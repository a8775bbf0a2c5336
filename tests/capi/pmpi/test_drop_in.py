"""Plain MPI programs under `gpuferry run`. Arguments: the build folder, the launcher, and the tests to run."""

import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

from launching import BUILD, LAUNCHER, PLAIN, RUN, TICKETS, Case, execute, launch

INCLUDE = Path(__file__).parents[3] / "include"


def exported(library):
    return set(re.findall(r" [TW] (\w+)", execute("nm", "-D", "--defined-only", BUILD / "lib" / library).stdout))


def calls_with_a_buffer():
    """Those that MPI's headers declare with a void pointer, but for pointers that MPI never reads through."""
    folders = [f"-I{folder}" for folder in os.environ["TEST_MPI_INCLUDES"].split(":") if folder]
    text = execute(os.environ["TEST_CC"], "-E", f"-I{INCLUDE}", *folders, Path(__file__).with_name("plain.h")).stdout
    no_buffer = re.compile(
        r"_T_|_Abi_|attr|Attr|eyval|[aA]ddress|_mem$|Win_(allocate|detach|shared_query)|Grequest|Register_datarep"
        r"|Async_|Op_create|_errhandler_x|Info_set_hex"
    )
    declared = re.findall(r"\b(P?MPIX?_\w+)\s*\([^()]*void\s*\*[^()]*\)", text)
    return {name for name in declared if not no_buffer.search(name)}


class C(Case):
    def test_device_memory_crashes_without_the_preload(self):
        self.assert_needs_preload(PLAIN, "device")

    def test_linking_does_the_same(self):
        self.assert_right(launch(BUILD / "bin/test_plain_linked", "pool", ranks=3))

    def test_a_rank_with_host_memory_takes_part_with_the_preload_and_without(self):
        for start in RUN, []:
            self.assert_right(launch(*RUN, PLAIN, "device", ":", "-n", "1", *start, PLAIN, "host", ranks=1))

    def test_an_unknown_launcher_gives_ordinary_messages_unless_all_ranks_are_said_to_have_the_library(self):
        # Hydra then gives its ranks a port in place of a socket. Open MPI reads no PMI_FD, and this one is not open.
        unknown = ["-pmi-port"] if os.environ["TEST_MPI_FAMILY"] == "mpich" else ["-x", "PMI_FD=999"]
        for mode in "auto", "everywhere":
            with self.subTest(mode), tempfile.TemporaryDirectory() as folder:
                # Its report is short. Launchers cut a long one into pieces.
                words = LAUNCHER, *unknown, "-n", "3", *RUN, BUILD / "bin/test_transcript", folder, "device", "progress"
                result = execute(*words, GPUFERRY_REPORT="1", GPUFERRY_DROP_IN=mode)
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertNotIn("WRONG", "".join(path.read_text() for path in Path(folder).iterdir()))
                self.assertEqual(bool(re.search(TICKETS, result.stderr)), mode == "everywhere", result.stderr)
                self.assertEqual("drop_in=everywhere" in result.stderr, mode == "auto", result.stderr)

    def test_what_cannot_be_staged_is_an_error_that_names_the_cause(self):
        self.assert_right(launch(*RUN, PLAIN, "device", "refusals"))

    def test_building_against_it_makes_the_macros_say_yes(self):
        self.assert_right(launch(BUILD / "bin/test_aware", ranks=1))

    def test_the_standard_abi_is_refused(self):
        result = execute(*RUN, PLAIN, "device", LD_PRELOAD=os.environ["TEST_STANDARD_ABI_LIBRARY"])
        self.assertEqual(result.returncode, 1)
        self.assertIn("runs on MPI 5's standard ABI", result.stderr)

    def test_the_report_says_that_no_call_had_device_memory(self):
        after = launch(*RUN, PLAIN, "host", GPUFERRY_REPORT="1")
        self.assert_right(after)
        self.assertRegex(after.stderr, r"intercepted: MPI_Irecv gpuferry=0 mpi=[1-9]")
        self.assertNotRegex(after.stderr, r"gpuferry=[1-9]")
        self.assertIn("no call had device memory", after.stderr)

    def test_the_report_says_which_way_calls_went(self):
        result = launch(*RUN, PLAIN, "device", GPUFERRY_REPORT="1")
        self.assertIn("gpuferry[1]: intercepted: MPI_Mrecv gpuferry=1 mpi=0", result.stderr)
        self.assertRegex(result.stderr, r"gpuferry\[1\]: report: .*messages.staged=")
        self.assertNotIn("no call had device memory", result.stderr)

    def test_every_call_of_the_mpi_that_takes_a_buffer_is_intercepted(self):
        libraries = [path for path in os.environ["TEST_MPI_LIBRARIES"].split(":") if Path(path).is_file()]
        wanted = calls_with_a_buffer() & set().union(*map(exported, libraries))
        self.assertGreater(len(wanted), 250)
        self.assertEqual(wanted - exported("libgpuferry_pmpi.so"), set())

    def test_only_the_drop_in_exports_names_of_mpi(self):
        self.assertEqual({name for name in exported("libgpuferry.so") if not name.startswith("gpuferry_")}, set())

    def test_the_command_passes_on_words_and_status(self):
        result = execute(*RUN, "sh", "-c", 'printf %s "$1"; exit 5', "sh", "a; $b --help")
        self.assertEqual((result.returncode, result.stdout), (5, "a; $b --help"))
        missing = execute(*RUN, "./no-such-program")
        self.assertEqual(missing.returncode, 127)
        self.assertIn("./no-such-program", missing.stderr)
        self.assertEqual(execute(*RUN).returncode, 2)


class Fortran(Case):
    def test_each_binding(self):
        for binding in ("mpif", "mpi", "mpi_f08"):
            with self.subTest(binding):
                self.assert_needs_preload(BUILD / f"bin/test_plain_{binding}")
                self.assert_takes_a_host_rank(BUILD / f"bin/test_plain_{binding}")


class Python(Case):
    def test_mpi4py(self):
        words = sys.executable, Path(__file__).with_name("plain.py"), BUILD / "lib/libgpuferry.so"
        self.assert_needs_preload(*words)
        self.assert_takes_a_host_rank(*words)


unittest.main()
