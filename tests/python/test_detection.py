"""Steps, samples and phases of real PyTorch loops, recorded with `start()`."""

import collections
import contextlib
import gc
import importlib
import itertools
import shutil
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from support import execute, launch, report, script
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import stepwatch


def loader(samples=24, batch_size=4, **options):
    return DataLoader(TensorDataset(torch.randn(samples, 3)), batch_size, **options)


def setup():
    model = nn.Linear(3, 1)
    return model, torch.optim.SGD(model.parameters(), lr=0.01)


def train(model, optimizer, batches):
    for (inputs,) in batches:
        model(inputs).sum().backward()
        optimizer.step()


def steps():
    return stepwatch.load("run", warmup=0).steps()


@pytest.fixture
def recording():
    with stepwatch.start("run"):
        yield


@pytest.mark.usefixtures("recording")
class TestSteps:
    @pytest.mark.parametrize(("every", "expected"), [(1, [4] * 10 + [2]), (4, [16, 16, 10]), (7, [28, 14])])
    def test_accumulated_batches_are_one_step(self, every, expected):
        model, optimizer = setup()
        for index, (inputs,) in enumerate(loader(42), 1):
            model(inputs).sum().backward()
            if index % every == 0 or index == 11:
                optimizer.step()
        assert steps()["samples"] == expected

    def test_two_optimizers_on_one_batch_are_one_step(self):
        (first, first_optimizer), (second, second_optimizer) = setup(), setup()
        for batch in loader():
            train(first, first_optimizer, [batch])
            train(second, second_optimizer, [batch])
        assert steps()["samples"] == [4] * 6

    def test_an_update_that_the_scaler_skips_ends_a_step(self):
        model, optimizer = setup()
        scaler = torch.amp.GradScaler("cpu")
        for index, (inputs,) in enumerate(loader()):
            optimizer.zero_grad()
            scaler.scale(model(inputs).sum() * (torch.inf if index % 2 else 1)).backward()
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() == 2**13
        assert steps()["samples"] == [4] * 6

    def test_an_optimizer_that_calls_its_parent_updates_once(self):
        class Wrapped(torch.optim.SGD):
            def step(self, closure=None):
                return super().step(closure)

        model, _ = setup()
        train(model, Wrapped(model.parameters()), [(torch.ones(3),)] * 5)
        assert steps()["samples"] == [None] * 5

    def test_a_closure_that_runs_many_times_is_one_step(self):
        model = nn.Linear(3, 1)
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=4)
        for (inputs,) in loader():

            def closure(inputs=inputs):
                optimizer.zero_grad()
                loss = model(inputs).square().sum()
                loss.backward()
                return loss

            optimizer.step(closure)
        assert steps()["samples"] == [4] * 6

    def test_steps_go_on_after_an_update_has_raised(self):
        model, optimizer = setup()
        with pytest.raises(ZeroDivisionError):
            optimizer.step(lambda: 1 / 0)
        train(model, optimizer, loader())
        assert steps()["samples"] == [4] * 6

    def test_an_explicit_step_overrides_detection(self):
        model, optimizer = setup()
        for index, batch in enumerate(loader()):
            train(model, optimizer, [batch])
            if index % 3 == 2:
                stepwatch.step()
        assert steps()["samples"] == [12, 12]

    def test_a_new_optimizer_never_joins_the_last_ones_step(self):
        for _ in range(5):
            train(*setup(), [(torch.ones(3),)] * 2)
        assert len(steps()["step"]) == 10

    def test_a_forward_that_probes_shapes_is_start_up(self):
        model, optimizer = setup()
        model(torch.ones(3))
        time.sleep(0.2)
        start = time.monotonic()
        train(model, optimizer, loader())
        assert sum(steps()["step_ms"]) / 1e3 <= time.monotonic() - start

    def test_batches_that_are_skipped_to_resume_count_nowhere(self):
        model, optimizer = setup()
        batches = loader(40)
        train(model, optimizer, itertools.islice(batches, 7, None))
        train(model, optimizer, batches)
        assert steps()["samples"] == [4] * 13

    def test_a_teacher_on_a_second_loader_is_training(self):
        (model, optimizer), (teacher, _) = setup(), setup()
        labelled = iter(loader())
        for (inputs,) in loader():
            with torch.no_grad():
                teacher(inputs)
            train(model, optimizer, [next(labelled)])
        assert (steps()["samples"], max(steps()["evaluation_ms"])) == ([8] * 6, 0)

    def test_samples_are_known_if_updates_share_a_batch_but_not_if_batches_come_from_a_cache(self):
        model, optimizer = setup()
        for batch in loader():
            train(model, optimizer, [batch] * 3)
        assert stepwatch.load("run").summary()["samples"] == 24
        train(model, optimizer, itertools.islice(itertools.cycle(loader()), 12))
        assert stepwatch.load("run").summary()["samples"] is None

    def test_inference_has_no_steps_and_says_why(self):
        model, _ = setup()
        for (inputs,) in loader():
            model(inputs)
        stepwatch.stop()
        summary = report()
        assert (summary["verdict"], summary["steps"], summary["step_ms"]) == ("no_steps", 0, None)
        assert "no optimizer made an update" in summary["unknown"]["step_ms"]


Pair = collections.namedtuple("Pair", "name inputs")


class Lazy(collections.UserDict):
    def __iter__(self):
        pytest.fail("looking at a batch must run none of its code")

    __getitem__ = get = values = __iter__


def holding_itself():
    batch = []
    batch.append(batch)
    return batch


@pytest.mark.usefixtures("recording")
@pytest.mark.parametrize(
    ("batch", "samples", "source", "tokens"),
    [
        (torch.ones(5, 3), 5, "batch", None),
        (Pair("a", [torch.tensor(1), torch.ones(6)]), 6, "batch", None),
        ({"input_ids": torch.ones(5, 7)}, 5, "batch", 35),
        ((collections.UserDict(input_ids=torch.ones(5, 7)), torch.ones(5)), 5, "batch", 35),
        (["text", "text"], 2, "loader", None),
        (Lazy(path="a.jpg"), 2, "loader", None),
        (holding_itself(), 2, "loader", None),
    ],
    ids=["tensor", "nested", "tokens", "mapping", "text", "lazy", "cycle"],
)
def test_samples_come_from_the_batch_or_else_the_loader(batch, samples, source, tokens):
    model, optimizer = setup()
    for fetched in DataLoader([0, 0], 2, collate_fn=lambda items: batch):
        assert fetched is batch
        train(model, optimizer, [(torch.ones(3),)])
    summary = stepwatch.load("run").summary()
    assert (summary["samples"], summary["samples_source"], summary["tokens"]) == (samples, source, tokens)


@pytest.mark.usefixtures("recording")
class TestPhases:
    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, contextlib.nullcontext])
    def test_validation_is_itemised_and_its_samples_are_not_counted(self, mode):
        model, optimizer = setup()
        for _ in range(2):
            train(model, optimizer, loader(8))
            with mode():
                for (inputs,) in loader(30, 10):
                    model(inputs)
        stepwatch.stop()
        assert steps()["samples"] == [4] * 4
        assert [ms > 0 for ms in steps()["evaluation_ms"]] == [False, False, True, True]

    def test_validation_that_is_broken_off_with_gradients_on_is_evaluation(self):
        model, optimizer = setup()
        for batch in loader(8):
            train(model, optimizer, [batch])
            for (inputs,) in itertools.islice(loader(50, 10), 3):
                model(inputs)
        assert steps()["samples"] == [4, 4]
        assert steps()["evaluation_ms"][1] > 0

    def test_validation_without_a_loader_of_a_model_that_stays_in_eval_mode(self):
        model, optimizer = setup()
        model.eval()
        for index in range(4):
            if index == 2:
                with torch.no_grad():
                    model(torch.ones(3))
            train(model, optimizer, [(torch.ones(3),)])
        assert [ms > 0 for ms in steps()["evaluation_ms"]] == [False, False, True, False]

    @pytest.mark.parametrize("calls", [60_000, 0])
    def test_a_model_is_found_after_long_preparation(self, calls):
        class Late(nn.Linear):
            pass

        model = Late(3, 1)
        optimizer = torch.optim.SGD(model.parameters())
        prepare = nn.Identity() if calls else torch.compile(lambda x: x + 1, backend="eager")
        for _ in range(calls or 500):
            prepare(model.bias)
        train(model, optimizer, loader())
        assert min(steps()["forward_ms"][1:]) > 0

    def test_a_module_that_transforms_samples_is_data_not_forward(self):
        transform = nn.ReLU()
        weight = torch.ones(3, requires_grad=True)
        batches = DataLoader(torch.ones(8, 3), 4, collate_fn=lambda rows: (transform(torch.stack(rows)),))
        train(weight.mul, torch.optim.SGD([weight]), batches)
        summary = stepwatch.load("run").summary()
        assert summary["phases"]["forward"] is None
        assert "nn.Module" in summary["unknown"]["phases.forward"]

    def test_a_second_model_of_another_class_is_found(self):
        class Later(nn.Module):
            def forward(self, inputs):
                return inputs * weight

        train(*setup(), loader())
        weight = torch.ones(3, requires_grad=True)
        train(Later(), torch.optim.SGD([weight]), loader())
        assert min(steps()["forward_ms"]) > 0

    def test_each_way_of_saving_is_a_checkpoint(self):
        import safetensors.torch
        import torch.distributed.checkpoint as distributed

        model, optimizer = setup()
        savers = [
            lambda state: torch.save(state, "model.pt"),
            lambda state: safetensors.torch.save_file(state, "model.safetensors"),
            lambda state: distributed.save(state, checkpoint_id="sharded"),
            lambda state: None,
        ]
        for save, batch in zip(savers, loader(), strict=False):
            save(model.state_dict())
            train(model, optimizer, [batch])
        assert [ms > 0 for ms in steps()["checkpoint_ms"]] == [True, True, True, False]

    def test_a_collection_on_another_thread_counts(self):
        model, optimizer = setup()
        for batch in loader(8):
            collector = threading.Thread(target=gc.collect)
            collector.start()
            collector.join()
            train(model, optimizer, [batch])
        assert min(steps()["gc_ms"]) > 0


def test_auto_false_leaves_pytorch_alone():
    job = script("""
        import torch, stepwatch

        before = torch.save, torch.autograd.backward, torch.nn.Module.__call__
        with stepwatch.start("run", auto=False):
            assert before == (torch.save, torch.autograd.backward, torch.nn.Module.__call__)
            stepwatch.step()
    """)
    execute(sys.executable, job)
    assert report()["steps"] == 1


def test_recording_may_start_after_the_optimizer_scheduler_and_iterator_exist():
    job = script("""
        import torch, stepwatch

        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters())
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        batches = iter(torch.utils.data.DataLoader(torch.ones(20, 3), 4))
        with stepwatch.start("run"):
            for batch in batches:
                model(batch).sum().backward()
                optimizer.step()
                scheduler.step()
    """)
    assert execute(sys.executable, job).stderr == ""
    assert steps()["samples"] == [4] * 5
    assert min(steps()["optimizer_ms"]) > 0


@pytest.mark.usefixtures("recording")
@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_lightning_with_a_loader_that_it_reads_ahead_and_a_step_that_calls_no_module(package):
    lightning = importlib.import_module(package)

    class Endless(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(lambda: [torch.ones(3)], None)

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(3))

        def training_step(self, batch):
            return (batch[0] * self.weight).sum()

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    trainer = lightning.Trainer(
        max_steps=6, accumulate_grad_batches=2, val_check_interval=6, logger=False, accelerator="cpu",
        enable_checkpointing=False, enable_progress_bar=False,
    )  # fmt: skip
    trainer.fit(Task(), DataLoader(Endless(), 4), loader(30, 10))
    assert steps()["samples"] == [8] * 6
    assert min(steps()["forward_ms"]) > 0
    assert steps()["evaluation_ms"][3] > 0


@pytest.fixture
def toy_framework(monkeypatch):
    """A library that knows nothing of torch, and a copy of stepwatch with one file and one row more."""
    script("def forward(x): return x + 1\ndef backward(loss): pass\ndef update(): pass", "toy.py")
    hooks = shutil.copytree(Path(stepwatch.__file__).parent, Path("packages/stepwatch")) / "_hooks"
    source = """
        from .._core import BACKWARD, FORWARD, UPDATE
        from .calls import NO_SOURCE, time_calls

        def install(toy):
            for name, activity in (("forward", FORWARD), ("backward", BACKWARD), ("update", UPDATE)):
                time_calls(toy, name, activity, source=NO_SOURCE)
    """
    script(source, hooks / "toy.py")
    row = '_Hook("toy", "toy:install", "forward", "backward", "optimizer"),'
    table = hooks / "__init__.py"
    table.write_text(table.read_text().replace("_HOOKS = (", f"_HOOKS = ({row}"))
    monkeypatch.setenv("PYTHONPATH", str(Path("packages").resolve()))


@pytest.mark.usefixtures("toy_framework")
class TestFrameworkWithoutTorch:
    def test_it_gets_steps_and_phases_and_torch_stays_unimported(self):
        job = script("""
            import sys, toy

            for batch in range(5):
                toy.backward(toy.forward(batch))
                toy.update()
            assert not {"torch", "stepwatch._hooks.torch"} & set(sys.modules)
        """)
        assert "warning" not in launch(job).stderr
        assert len(steps()["step"]) == 5
        for phase in ("forward", "backward", "optimizer"):
            assert min(steps()[f"{phase}_ms"]) > 0, phase

    def test_its_wrappers_are_hidden_from_a_torch_compile_that_is_imported_later(self):
        job = script("""
            import toy, torch

            compiled = torch.compile(lambda x: toy.forward(x) * 2, fullgraph=True, backend="eager")
            assert compiled(torch.ones(1)) == 4
        """)
        assert "warning" not in launch(job).stderr


def test_a_library_that_itself_imports_torch_is_hooked():
    job = script("""
        import safetensors.torch, torch, stepwatch

        stepwatch.step()
        safetensors.torch.save_file({"weight": torch.ones(3)}, "model.safetensors")
        stepwatch.step()
    """)
    assert "warning" not in launch(job).stderr
    assert steps()["checkpoint_ms"][-1] > 0
