"""The `dredge` that pip puts on the path. It becomes the program, without importing the API."""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "dredge", "bin", "dredge")
    os.execv(program, [program, *sys.argv[1:]])
