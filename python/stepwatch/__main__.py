"""`python -m stepwatch` becomes the `stepwatch` program of the same installation, which needn't be on the PATH."""

import os
import signal
import sys
from pathlib import Path

from . import _core


def _program() -> Path:
    # The prefix is the folder of packages itself with `pip install --target`, and otherwise up to three above it.
    for prefix in Path(_core.__file__).parents[1:5]:
        if (program := prefix / "bin/stepwatch").is_file():
            return program
    raise FileNotFoundError(f"there is no bin/stepwatch for {Path(_core.__file__).parent}; reinstall stepwatch")


def _main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the job would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        program = _program()
        os.execv(program, (program, *sys.argv[1:]))
    except OSError as error:
        print(f"stepwatch: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    _main()
