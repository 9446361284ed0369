"""Recording must not change the job."""

import sys
from pathlib import Path

import pytest
from support import JOBS, execute, last_json, launch, report, rings, script, with_environment

import stepwatch


def plain_and_recorded(*arguments):
    recorded = launch(*arguments)
    assert "stepwatch: warning" not in recorded.stderr
    return last_json(execute(sys.executable, *arguments)), last_json(recorded)


def test_idioms_have_the_same_output_status_warnings_pickles_and_live_objects(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    plain, recorded = plain_and_recorded(JOBS / "idioms.py")
    failed = {name: result["status"] for name, result in plain.items() if result["status"]}
    assert failed == {"tracebacks": 1, "an_exit_within_backward": 3, "an_interrupt_within_a_loader": 1}
    for name, result in plain.items():
        assert recorded[name] == result, name
    assert len(list(Path("run").glob("*.swlog"))) == len(plain) + 1  # Each was recorded, beside the launcher.


def test_a_model_that_is_saved_by_value_loads_without_stepwatch():
    train = script("""
        import dill, torch

        class Net(torch.nn.Linear):
            pass

        model = Net(2, 3)
        model(torch.ones(2)).sum().backward()
        torch.optim.SGD(model.parameters()).step()
        torch.save(model, "model.pt", pickle_module=dill)
    """)
    launch(train)
    assert report()["steps"] == 1
    serve = script("""
        import sys, torch

        sys.modules["stepwatch"] = None
        print(len(torch.load("model.pt", weights_only=False)(torch.ones(2))))
    """)
    assert execute(sys.executable, serve).stdout == "3\n"


def test_a_notebook_reloads_a_model_during_and_after_a_recording():
    job = script("""
        import os, sys, time
        from IPython.core.interactiveshell import InteractiveShell

        SOURCE = '''import torch
        class Net(torch.nn.Linear):
            new_{0} = [torch.ones(1)]  # This has IPython reload the whole module, rather than patch one function.
            def forward(self, inputs):
                self.version = {0}
                return self.bias
        def version(): return {0}
        '''

        def edit(version):
            with open("net.py", "w") as file:
                file.write(SOURCE.format(version))
            os.utime("net.py", (time.time() + 5 * version,) * 2)

        sys.dont_write_bytecode = True
        cell = InteractiveShell.instance().run_cell
        edit(1)
        cell("%load_ext autoreload\\n%autoreload 2")
        cell("import torch, stepwatch; from net import Net, version; recording = stepwatch.start('run')")
        cell("model = Net(1, 1); optimizer = torch.optim.SGD(model.parameters())")
        for number in (2, 3, 4):
            cell("model(0).backward(); optimizer.step(); print(model.version, version())")
            cell("stepwatch.stop()" if number == 3 else "")
            edit(number)
    """)
    Path("ipython").mkdir()
    result = execute(sys.executable, job, env=with_environment(IPYTHONDIR="ipython"))
    assert (result.stdout, result.stderr) == ("1 1\n2 2\n3 3\n", "")
    assert report()["steps"] == 2


@pytest.mark.parametrize("arguments", [["aot_eager"], ["inductor", "module"]], ids=lambda words: words[0])
def test_torch_compile_makes_the_same_graphs_and_every_step_is_seen(arguments):
    plain, recorded = plain_and_recorded(JOBS / "compiled.py", *arguments)
    assert recorded == plain
    steps = stepwatch.load("run").steps()
    assert steps["samples"] == [4] * 6 * len(plain)
    for phase in ("data", "forward", "backward", "optimizer"):
        assert min(steps[f"{phase}_ms"]) > 0, phase
    assert min(steps["compile_ms"][::6]) > 0
    assert max(steps["compile_ms"][5::6]) == 0


@pytest.mark.parametrize("start", ["", "stepwatch.start('run')"], ids=["idle", "recording"])
def test_scopes_and_steps_inside_a_full_graph_break_nothing(start):
    job = script(f"""
        import json, torch, stepwatch
        from torch._dynamo.utils import counters
        {start}

        @stepwatch.scope("decorated")
        def inner(x):
            return x.sin()

        def outer(x):
            with stepwatch.scope("block"):
                y = inner(x).cos()
            stepwatch.step(samples=3)
            return y

        functions = [torch.compile(f, fullgraph=True, backend="eager") for f in (outer, inner)]
        x = torch.ones(3)
        for _ in range(3):
            assert torch.equal(functions[0](x), x.sin().cos()) and torch.equal(functions[1](x), x.sin())
        print(json.dumps([counters["stats"]["unique_graphs"], len(counters["graph_break"])]))
    """)
    assert last_json(execute(sys.executable, job)) == [2, 0]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_loader_workers_are_not_ranks(method):
    job = script(f"""
        import torch, stepwatch

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 24

            def __getitem__(self, index):
                with stepwatch.scope("in a worker"):
                    return torch.nn.ReLU()(torch.ones(3))

        if __name__ == "__main__":
            model = torch.nn.Linear(3, 1)
            optimizer = torch.optim.SGD(model.parameters())
            for batch in torch.utils.data.DataLoader(Data(), 4, num_workers=2, multiprocessing_context="{method}"):
                model(batch).sum().backward()
                optimizer.step()
    """)
    launch(job)
    summary = report()
    assert (summary["ranks"], summary["steps"], summary["samples"], summary["scopes"]) == (1, 6, 24, [])
    assert len(list(Path("run").glob("*.swlog"))) == 2  # The job's and the launcher's.
    assert rings() == []


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_that_train_are_recorded_to_their_end(method):
    job = script(f"""
        import multiprocessing, os, stepwatch

        def train(rank):
            os.environ.update(RANK=str(rank), WORLD_SIZE="2")
            for _ in range(5):
                stepwatch.step(samples=1)

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            for rank in range(2):
                context.Process(target=train, args=(rank,)).start()
    """)
    launch(job)
    ranks = [(rank["rank"], rank["steps"], rank["status"]) for rank in report()["per_rank"]]
    assert ranks == [(0, 5, "finished"), (1, 5, "finished")]


def test_a_daemon_thread_inside_a_hook_does_not_crash_the_exit():
    job = script("""
        import threading, time, torch

        class Slow(torch.utils.data.IterableDataset):
            def __iter__(self):
                while True:
                    time.sleep(0.001)
                    yield 0

        threading.Thread(target=lambda: any(torch.utils.data.DataLoader(Slow(), None)), daemon=True).start()
        time.sleep(0.1)
    """)
    assert launch(job, check=False).returncode == 0


def test_a_daemon_thread_that_reads_a_run_does_not_crash_the_exit():
    job = script("""
        import sys, threading, time, stepwatch

        with stepwatch.start("run"):
            for _ in range(2000):
                stepwatch.step()

        def watch():
            while True:
                stepwatch.load("run").summary()

        class Lingers:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        sys.lingers = Lingers()  # So that the thread wakes while Python exits.
        threading.Thread(target=watch, daemon=True).start()
        time.sleep(0.1)
    """)
    assert execute(sys.executable, job, check=False).returncode == 0


def test_the_exception_of_a_signal_handler_is_never_swallowed():
    job = script("""
        import gc, signal, torch

        def handle(number, frame):
            raise TimeoutError

        gc.disable()  # Python itself swallows what is raised in a finalizer.
        signal.signal(signal.SIGALRM, handle)
        batch = {"input_ids": torch.ones(2, 2), "attention_mask": torch.ones(2, 2)}
        loader = torch.utils.data.DataLoader(range(20_000), collate_fn=lambda items: batch)
        next(iter(loader))  # PyTorch looks things up on the first fetch, and passes over errors as it does.
        caught = 0
        for batches in [iter(loader) for _ in range(200)]:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                all(batches)
            except TimeoutError:
                caught += 1
        print(caught)
    """)
    assert launch(job).stdout == "200\n"


def test_a_hook_that_does_not_fit_costs_one_warning_and_its_phase():
    job = script("""
        import torch, stepwatch

        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters())
        del torch.utils.data.dataloader._BaseDataLoaderIter
        with stepwatch.start("run"):
            for _ in range(3):
                model(torch.ones(3)).sum().backward()
                optimizer.step()
    """)
    (warning,) = execute(sys.executable, job).stderr.splitlines()
    assert "cannot time data" in warning
    summary = report()
    assert (summary["steps"], summary["phases"]["data"]) == (3, None)
    assert "_BaseDataLoaderIter" in summary["unknown"]["phases.data"]


def test_importing_stepwatch_imports_nothing_outside_the_standard_library():
    job = script("""
        import json, sys
        before = set(sys.modules)
        import stepwatch
        print(json.dumps(sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)))
    """)
    assert last_json(execute(sys.executable, job)) == ["stepwatch"]


def test_an_optimizer_keeps_its_attributes_where_they_are_quickest():
    source = """
        import gc, torch
        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(10):
            model(torch.ones(2, 3)).sum().backward()
            optimizer.step()
        print([type(part).__name__ for part in gc.get_referents(optimizer)])
    """
    job = script(source)
    assert launch(job).stdout == execute(sys.executable, job).stdout


def test_a_saved_view_of_freed_storage_is_not_read():
    job = script("""
        import torch

        flat = torch.nn.Parameter(torch.ones(100 + 512 * 512))
        optimizer = torch.optim.SGD([flat])
        storage, size = flat.untyped_storage(), flat.nbytes
        for _ in range(10):
            hidden = torch.ones(4, 512, requires_grad=True) @ flat[100:].view(512, 512)
            storage.resize_(0)  # As FSDP does after a forward.
            hidden.register_hook(lambda _: storage.resize_(size) and None)
            hidden.sum().backward()
            optimizer.step()
    """)
    launch(job)
    assert report()["detail"]["steps"] == [7]


def test_a_first_call_under_torch_jit_trace_is_traced_as_it_is():
    job = script("""
        import json, torch

        model = torch.jit.trace(torch.nn.Sequential(torch.nn.Linear(4, 1)), torch.ones(4))
        model(torch.ones(4)).backward()
        torch.optim.SGD(model.parameters()).step()
        print(json.dumps(model.code))
    """)
    plain, recorded = plain_and_recorded(job)
    assert recorded == plain
    assert report()["memory"]["parameters_bytes"] == 20


def test_the_search_for_a_leak_loads_no_lazy_module():
    script("raise SystemExit('it was loaded')", "heavy.py")
    job = script("""
        import importlib.util, torch

        spec = importlib.util.find_spec("heavy")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        heavy = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(heavy)
        model, kept = torch.nn.Linear(4, 1), []
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(60):
            model(torch.ones(4)).backward()
            optimizer.step()
            kept.append(torch.ones(1 << 19))
    """)
    assert "stepwatch: warning" not in launch(job).stderr
    assert any(b"objects kept" in log.read_bytes() for log in Path("run").glob("*.swlog"))
