"""What the tests of whole jobs share. It takes their first two arguments: the build folder and the launcher."""

import os
import resource
import subprocess
import sys
import unittest
from pathlib import Path

BUILD, LAUNCHER = Path(sys.argv.pop(1)), sys.argv.pop(1)
RUN = [BUILD / "bin/gpuferry", "run"]
PLAIN = BUILD / "bin/test_plain"
TICKETS = r"report: .*messages\.(peer|shared)="
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def environment_with(**variables):
    return os.environ | {"LD_PRELOAD": os.environ["TEST_IDLE_LIBRARY"]} | variables


def execute(*words, **environment):
    """A launcher that runs out of time is asked to end, so that it takes its ranks along."""
    limited = ["timeout", "--kill-after=10", "60", *words]
    return subprocess.run(
        limited, env=environment_with(**environment), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def launch(*words, ranks=2, **environment):
    return execute(LAUNCHER, "-n", str(ranks), *words, **environment)


class Case(unittest.TestCase):
    def assert_right(self, result):
        self.assertEqual(
            (result.returncode, result.stdout.splitlines()[-1:]), (0, ["right"]), result.stdout + result.stderr
        )

    def assert_takes_a_host_rank(self, *words):
        """With the library and without, and as either rank."""
        device, host = [*RUN, *words], [*words, "host"]
        for first, second in (device, [*RUN, *host]), (host, device):
            self.assert_right(launch(*first, ":", "-n", "1", *second, ranks=1))

    def assert_needs_preload(self, *words):
        result = launch(*RUN, *words, GPUFERRY_REPORT="1")
        self.assert_right(result)
        self.assertRegex(result.stderr, TICKETS)
        control = launch(*words)
        self.assertNotIn("right", control.stdout.splitlines())
        self.assertRegex(control.stdout + control.stderr, "Segmentation fault|SIGSEGV|signal 11|Bad address")
