"""Whole jobs of the transcript program, with and without `gpuferry run`. Arguments: as for test_drop_in.py."""

import difflib
import os
import re
import signal
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from launching import BUILD, LAUNCHER, PLAIN, RUN, Case, environment_with, execute

PROGRAM = BUILD / "bin/test_transcript"
RANKS = 3
OURS = [*RUN, PROGRAM]
# The rank, as the words before the program and its memory.
ALONE, ON_HOST, ON_DEVICE = ([PROGRAM], "host"), (OURS, "host"), (OURS, "device")
WITHOUT_GPU = ["env", "GPUFERRY_DEVICE=none", *OURS], "host"


def command(folder, part, ranks):
    words = [word for start, memory in ranks for word in (":", "-n", "1", *start, folder, memory, part)]
    return [LAUNCHER, *words[1:]]


class Job(Case):
    def transcript(self, part, ranks, **environment):
        with tempfile.TemporaryDirectory() as folder:
            result = execute(*command(folder, part, ranks), **environment)
            texts = [path.read_text() for path in sorted(Path(folder).iterdir())]
        ends = [text[-300:] for text in texts]
        self.assertEqual(result.returncode, 0, "\n".join([result.stdout, result.stderr, *ends]))
        self.assertEqual([text.endswith("the end \n") for text in texts], [True] * len(ranks))
        self.assertEqual(re.findall(".*WRONG.*", "".join(texts)), [])
        return [f"rank {rank}: {line}" for rank, text in enumerate(texts) for line in text.splitlines(True)]

    def assert_unchanged(self, part, *variants, **environment):
        expected = self.transcript(part, [ALONE] * RANKS, **environment)
        for ranks in variants:
            with self.subTest(ranks=[(start is not ALONE[0], memory) for start, memory in ranks]):
                changes = "".join(difflib.unified_diff(expected, self.transcript(part, ranks, **environment), n=1))
                self.assertFalse(bool(changes), changes)


class Transcripts(Job):
    def test_a_host_program_sees_the_same_statuses_errors_and_objects(self):
        self.assert_unchanged("calls", [ON_HOST] * RANKS, [ALONE, ON_HOST, ON_HOST])

    def test_it_does_so_with_threads(self):
        self.assert_unchanged("calls", [ON_HOST] * RANKS, TEST_THREADS="1")

    def test_what_ends_with_plain_mpi_ends(self):
        self.assert_unchanged(
            "progress",
            [ON_HOST] * RANKS,
            [ON_DEVICE] * RANKS,
            [ON_DEVICE, WITHOUT_GPU, ON_HOST],
            [ON_DEVICE, ON_DEVICE, ALONE],
        )

    def test_it_ends_with_threads_and_where_all_ranks_are_said_to_have_the_library(self):
        self.assert_unchanged(
            "progress", [ON_DEVICE, ON_HOST, ON_DEVICE], TEST_THREADS="1", GPUFERRY_DROP_IN="everywhere"
        )

    def test_a_session_without_the_world(self):
        if os.environ["TEST_MPI_HAS_SESSIONS"] != "1":
            self.skipTest("this MPI has no sessions")
        self.assert_unchanged("session", [ON_DEVICE, ON_DEVICE, ON_HOST])


def shared_files(process):
    """Those in /dev/shm and /tmp that it has open or mapped for sharing."""
    maps = re.findall(r"^\S+ rw.s .* (/.*)$", Path(f"/proc/{process}/maps").read_text(), re.M)
    descriptors = [os.path.realpath(link) for link in Path(f"/proc/{process}/fd").iterdir() if int(link.name) > 2]
    return {Path(name) for name in maps + descriptors if name.startswith(("/dev/shm/", "/tmp/"))}


class Neighbours(Job):
    MPIS_OWN = re.compile(r"/(ompi\.|pmix|prte|openmpi|vader_segment|sm_segment|ucx_|mpich_|hwloc)")

    @contextmanager
    def stuck_job(self, is_in_start_up, **environment):
        """Gives the processes of its ranks, and kills them. In start-up they wait for a rank that never comes."""
        absent = [":", "-n", "1", "sleep", "100"] if is_in_start_up else []
        with tempfile.TemporaryDirectory() as folder:
            words = command(folder, "stay", [ON_DEVICE] * 2) + absent
            with subprocess.Popen(
                words,
                env=environment_with(**environment),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            ) as launcher:
                processes = []
                try:
                    lines = b"".join(launcher.stdout.readline() for _ in range(2 if is_in_start_up else 4))
                    processes = [int(number) for number in re.findall(rb"process (\d+)", lines)]
                    self.assertEqual((len(processes), lines.count(b"exchanged")), (2, 0 if is_in_start_up else 2))
                    time.sleep(0.5 if is_in_start_up else 0)  # wherever that leaves them, the test must pass
                    yield processes
                finally:
                    # The launcher then ends the other.
                    os.kill(processes[0], signal.SIGKILL) if processes else launcher.terminate()
                    launcher.communicate(timeout=40)

    def test_killed_ranks_leave_no_file(self):
        for is_in_start_up in (True, False):
            with self.subTest(is_in_start_up=is_in_start_up), tempfile.TemporaryDirectory() as scratch:
                before = set(Path("/dev/shm").glob("*gpuferry*"))
                with self.stuck_job(is_in_start_up, TMPDIR=scratch) as processes:
                    held = set().union(*map(shared_files, processes))
                left = {path for path in held if path.is_file() and BUILD.resolve() not in path.parents}
                self.assertEqual({path for path in left if not self.MPIS_OWN.search(str(path))}, set())
                named = {*Path("/dev/shm").glob("*gpuferry*"), *Path(scratch).rglob("*gpuferry*")}
                self.assertEqual(named - before, set())

    def test_jobs_on_one_node_keep_apart(self):
        def run(seed):
            return self.transcript("progress", [ON_DEVICE] * RANKS, TEST_SEED=seed)

        with self.stuck_job(is_in_start_up=True), ThreadPoolExecutor() as threads:
            self.assertEqual(*threads.map(run, "12"))

    def test_a_singleton_needs_no_launcher(self):
        self.assert_right(execute(*RUN, PLAIN, "device"))


unittest.main()
