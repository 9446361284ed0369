"""Device time through the real hooks, against the stand-in driver. tests/gpu has the checks on hardware."""

import statistics
import sys

import drivers
import pytest
from support import JOBS, assert_adds_up, execute, last_json, launch, report, script, with_environment

import stepwatch


def test_a_job_is_timed_by_its_gpu_and_left_as_it_was():
    result = launch(JOBS / "on_stand_in_gpu.py", env=with_environment(**drivers.ENVIRONMENT))
    assert last_json(result) == {"graph_is_intact": True, "calls_after_fork": 0, "synchronisations": 0, "compiled": 4}
    summary = report()
    assert (summary["steps"], summary["timed_on"]) == (30, "device")
    assert_adds_up(summary)

    steps = {name: statistics.median(column) for name, column in stepwatch.load("run").steps().items() if "_ms" in name}
    assert steps["forward_ms"] == pytest.approx(10, rel=0.02)
    assert steps["backward_ms"] == pytest.approx(30, rel=0.02)
    assert steps["data_ms"] < 1  # The host waited 15 ms for each batch, but the GPU didn't.
    scopes = {scope["name"]: scope for scope in summary["scopes"]}
    assert scopes["average"]["device_seconds"] >= 30 * 0.002 * 0.98
    assert "forward" not in scopes  # What autograd's thread recomputes is part of the backward pass.


def launch_on_stand_in(source):
    return launch(script(source), env=with_environment(**drivers.ENVIRONMENT))


def test_the_threads_of_data_parallel_do_not_change_the_processs_gpu():
    result = launch_on_stand_in("""
        import threading, torch
        from drivers import Gpu

        class Replica(torch.nn.Linear):
            def forward(self, inputs):
                gpu.launch(0.01)
                return super().forward(inputs)

        class DataParallel(torch.nn.Sequential):
            def forward(self, inputs):
                outputs = []
                work = lambda device: (gpu.use_device(device), outputs.append(self[0](inputs)))
                threads = [threading.Thread(target=work, args=[device]) for device in range(8)]
                for thread in threads:
                    thread.start()
                    thread.join()
                return sum(outputs)

        gpu = Gpu().initialise_torch()
        model = DataParallel(Replica(4, 1))
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(20):
            model(torch.ones(4)).backward()
            optimizer.step()
        gpu.wait()
        print(gpu.calls("cuDeviceGetUuid"))
    """)
    assert last_json(result) == 1  # It is asked for as a GPU is adopted.
    assert [gpu["uuid"][:8] for gpu in report()["gpus"]] == ["GPU-a0a0"]


def test_a_job_that_moves_its_model_without_set_device_is_timed_on_that_gpu():
    result = launch_on_stand_in("""
        import torch
        from drivers import Gpu

        gpu = Gpu().initialise_torch()
        gpu.driver.stand_in_cuda_set_device_count(4)
        model = torch.nn.Linear(4, 1)
        gpu.launch_on(1, 0)  # .to("cuda:1")
        model.register_forward_hook(lambda *_: gpu.launch_on(1, 0.02))
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(20):
            model(torch.ones(4)).backward()
            optimizer.step()
        print([gpu.use_device(1), gpu.calls("cuDevicePrimaryCtxRetain")])
        gpu.wait()
    """)
    assert last_json(result) == [0, 0]  # The job's own device is as it was.
    (gpu,) = report()["gpus"]
    assert (gpu["uuid"][:8], gpu["peak_allocated_bytes"]) == ("GPU-a1a1", 1 << 20)
    assert statistics.median(stepwatch.load("run").steps()["forward_ms"]) == pytest.approx(20, rel=0.05)


def test_other_threads_run_while_a_mark_waits_for_room_in_the_launch_queue():
    source = """
        import faulthandler, threading, time, stepwatch
        from drivers import Gpu, load

        def mark_behind_a_long_kernel():
            gpu.use_device(0)
            gpu.launch(600)
            with stepwatch.scope("forward", device=True):
                pass

        def wait_for_a_mark():
            calls = gpu.calls("cuEventRecord")
            threading.Thread(target=mark_behind_a_long_kernel, daemon=True).start()
            while gpu.calls("cuEventRecord") == calls:
                time.sleep(0.01)

        class AsPythonExits:
            def __del__(self, sleep=time.sleep):
                self.end_kernels()
                sleep(0.3)

        faulthandler.dump_traceback_later(20, exit=True)
        load("nvidia-ml")  # So that nothing has thrown, and set up our unwinder, when Python ends the thread.
        gpu = Gpu()
        gpu.driver.stand_in_cuda_limit_queue(1)
        with stepwatch.start("run"):
            wait_for_a_mark()
        last = AsPythonExits()
        last.end_kernels = gpu.driver.stand_in_cuda_end_kernels
        time.last = last  # The thread then asks for the GIL when Python no longer gives it.
        del last
    """
    assert execute(sys.executable, script(source), env=with_environment(**drivers.ENVIRONMENT)).stderr == ""


def test_a_backward_pass_that_is_compiled_on_autograds_thread_counts_as_compile():
    launch_on_stand_in("""
        import time, torch, stepwatch
        from drivers import Gpu, on_autograds_thread
        from torch._dynamo.backends.common import aot_autograd

        def compile_slowly(graph, inputs):
            time.sleep(1)
            return graph

        gpu = Gpu().initialise_torch()
        backend = aot_autograd(fw_compiler=lambda graph, inputs: graph, bw_compiler=compile_slowly)
        compiled_loss = torch.compile(lambda x: x.sin().sum(), backend=backend)(torch.ones(4, requires_grad=True))
        stepwatch.step()
        weight = torch.ones(1, requires_grad=True)
        weight.register_hook(lambda gradient: on_autograds_thread(compiled_loss.backward))
        (2 * weight).backward()
        stepwatch.step()
    """)
    steps = stepwatch.load("run").steps()
    assert steps["compile_ms"][-1] >= 1000 > steps["backward_ms"][-1]


def test_a_device_scope_is_a_plain_one_without_a_driver():
    with stepwatch.start("run", auto=False) as recording, stepwatch.scope("work", device=True):
        stepwatch.step()
    run = stepwatch.load(recording.directory)
    assert run.summary()["timed_on"] == "host"
    assert [(scope["count"], scope["device_seconds"]) for scope in run.summary()["scopes"]] == [(1, None)]
    assert "GPU" not in str(run)


@pytest.mark.parametrize(("arguments", "keywords"), [((), {}), (("a", True), {}), (("a",), {"device": "cuda"})])
def test_other_arguments_are_refused(arguments, keywords):
    with pytest.raises(TypeError, match="device=True"):
        stepwatch.scope(*arguments, **keywords)
