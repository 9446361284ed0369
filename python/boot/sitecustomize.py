"""`stepwatch run` puts this folder first on PYTHONPATH, so every Python below it starts here.

Any interpreter may run this, also an old one or one without stepwatch, so it asks little of either.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

_HERE = os.path.dirname(os.path.abspath(__file__))


def _import_stepwatch() -> None:
    if find_spec("stepwatch") is not None:
        __import__("stepwatch")
        return
    # The job has an environment of its own. The launcher's package serves if it fits this Python.
    version = "python" + ".".join(map(str, sys.version_info[:2]))
    prefix = os.path.normpath(os.path.join(_HERE, "..", "..", ".."))  # `pip install --target` puts packages right here.
    spec = PathFinder.find_spec("stepwatch", [os.path.join(prefix, "lib", version, "site-packages"), prefix])
    if spec is None or spec.loader is None:
        raise ImportError("stepwatch is not installed there")
    sys.modules["stepwatch"] = module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules["stepwatch"])
    except BaseException:
        del sys.modules["stepwatch"]
        raise


def _start_recording() -> None:
    try:
        _import_stepwatch()
    except Exception as error:
        if find_spec("torch") is not None:  # Otherwise it is some helper script, with nothing to record.
            sys.stderr.write("stepwatch: warning: cannot record " + sys.executable + ": " + str(error) + "\n")


def _run_next_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    if find_spec(__name__) is None:
        sys.modules[__name__] = ours  # The import system expects to find something here.
    else:
        __import__(__name__)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
if os.environ.get("STEPWATCH_DIR"):
    _start_recording()
_run_next_sitecustomize()
