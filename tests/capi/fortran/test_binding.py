"""The binding keeps up with the C interface, and an error that nobody takes ends the program."""

import os
import re
import subprocess
import unittest
from pathlib import Path

HERE = Path(__file__).parent
MODULE = Path(os.environ["MODULE_SOURCE"]).read_text()
PUBLIC = set(re.findall(r"\w+", " ".join(re.findall(r"public :: (.*)", MODULE))))
HEADERS = {
    path.name: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
    for path in HERE.parents[2].glob("include/**/*.h")
}
# These serve the bindings and the drop-in library, not programs.
FOR_BINDINGS = {
    *re.findall(r"gpuferry_\w+", HEADERS.pop("arrays.h") + HEADERS.pop("streams.h")),
    "gpuferry_private_drop_in",
    "gpuferry_raise_error",
}


def symbols(library, which):
    listing = subprocess.check_output([os.environ["NM"], "-D", which, os.environ[library]], text=True)
    return set(re.findall(r"\bgpuferry_\w+", listing))


C_FUNCTIONS = symbols("C_LIBRARY", "--defined-only") - FOR_BINDINGS
# One generic name serves both widths of count.
NAMES = {re.sub(r"_c$", "", name) for name in C_FUNCTIONS}


class KeepsUp(unittest.TestCase):
    def test_every_function_has_its_name_in_fortran(self):
        self.assertIn("gpuferry_isend", NAMES)
        self.assertEqual(NAMES - PUBLIC, set())

    def test_every_function_is_called_in_its_widest_form(self):
        widest = {name for name in C_FUNCTIONS if f"{name}_c" not in C_FUNCTIONS}
        self.assertEqual(widest - symbols("FORTRAN_LIBRARY", "--undefined-only"), set())

    def test_every_call_with_sections_has_a_pointer_form(self):
        generics = re.findall(r"interface (gpuferry_\w+)(.*?)public", MODULE, flags=re.DOTALL)
        wanted = {f"{name}_ptr" for name, text in generics if "type(*), dimension(..), target" in text}
        self.assertIn("gpuferry_isend_ptr", wanted)
        self.assertEqual(wanted - PUBLIC, set())

    def test_every_constant_is_there(self):
        code = "".join(HEADERS.values())
        constants = {name for name in re.findall(r"\bGPUFERRY_\w+", code) if not name.endswith(("_H", "_API"))}
        self.assertIn("GPUFERRY_STREAM_NONE", constants)
        self.assertEqual(constants - PUBLIC, set())

    def test_every_function_is_used_by_a_fortran_test(self):
        used = re.findall(r"gpuferry_\w+", "".join(path.read_text() for path in HERE.glob("*.[fF]90")))
        self.assertEqual(NAMES - set(used), set())


class Ends(unittest.TestCase):
    def assert_ends(self, ending, message):
        result = subprocess.run([os.environ["ERRORS_PROGRAM"], ending], capture_output=True, text=True, timeout=60)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn(message, result.stderr)

    def test_without_ierr_before_mpi(self):
        self.assert_ends("setting", "sideways")

    def test_without_ierr_when_the_binding_refuses(self):
        self.assert_ends("list", "gpuferry_gatherv: recvcounts has 0 entries, but needs 1")

    def test_without_ierr_when_the_library_refuses(self):
        self.assert_ends("library", "gpuferry_send: count is negative")

    def test_by_the_default_handler_even_with_ierr(self):
        self.assert_ends("fatal", "gpuferry_allreduce: sendbuf gives a result of 4 items, but recvbuf has 24")


if __name__ == "__main__":
    unittest.main()
