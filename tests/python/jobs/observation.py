"""Runs each function in a process of its own, and prints all that can be observed of it.

That is its output, with warnings and tracebacks, its exit status, and which of the objects that it returns outlive it.
"""

import gc
import json
import multiprocessing
import os
import random
import re
import sys
import warnings
import weakref
from pathlib import Path

import torch


def observe(name, function):
    with open(f"{name}.txt", "w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)
    warnings.simplefilter("always")
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # A known limit, from Python 3.12 on.
    random.seed(0)
    torch.manual_seed(0)
    gc.disable()
    references = [weakref.ref(value) for value in function() or ()]
    print("alive:", [reference() is not None for reference in references])
    gc.collect()
    print("alive after a collection:", [reference() is not None for reference in references])


def result_of(name, function):
    process = multiprocessing.get_context("fork").Process(target=observe, args=(name, function), name=name)
    process.start()
    process.join()
    output = Path(f"{name}.txt").read_text()
    # Addresses, and the times and pids that begin PyTorch's log lines.
    output = re.sub(r"0x[0-9a-f]{6,}|[\d-]+ \d\d:[\d :.]+|pid=\d+", "", output)
    return {"status": process.exitcode, "output": output.splitlines()}


def print_results(functions):
    gc.freeze()  # So that the collections are quick.
    print(json.dumps({name: result_of(name, function) for name, function in functions.items()}))
