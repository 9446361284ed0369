"""Idioms of PyTorch that must be the same with and without recording. Each returns objects that should then be freed.

They stay in `__main__`, so that dill and cloudpickle save their classes by value.
"""

import copy
import functools
import hashlib
import inspect
import io
import os
import pickle
import random
import re
import sys
import traceback
import uuid
import warnings
import weakref
from pathlib import Path
from unittest import mock

import cloudpickle
import dill
import safetensors.torch
import torch
import torch._dynamo  # Once, rather than in each process.
import torch.distributed as dist
import yaml
from observation import print_results
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, TensorDataset

IDIOMS = {}


def idiom(function):
    IDIOMS[function.__name__] = function
    return function


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2), nn.ReLU(), nn.Linear(4, 1))

    def forward(self, inputs):
        return self.body(inputs)


class Descent(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1})

    def step(self, closure=None):
        for parameter in self.param_groups[0]["params"]:
            parameter.data -= 0.1 * parameter.grad


def rows():
    return TensorDataset(torch.randn(8, 4))


def fit(model=None, kind=torch.optim.AdamW, loader=None):
    model = Model() if model is None else model
    optimizer = kind(model.parameters())
    loader = DataLoader(rows(), 4, shuffle=True) if loader is None else loader
    for (batch,) in loader:
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        print(loss.item().hex())
    return model, optimizer, loader


def saved(value, module=pickle):
    file = io.BytesIO()
    torch.save(value, file, pickle_module=module)
    return file.getvalue()


def attempt(function, *args, **kwargs):
    try:
        print(function(*args, **kwargs))
    except Exception:
        traceback.print_exc()


def one_rank():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


def print_graph_counts():
    counters = torch._dynamo.utils.counters
    print(counters["stats"]["unique_graphs"], counters["frames"]["total"], sum(counters["graph_break"].values()))


@idiom
def lazy_layers_and_a_scheduler():
    model = nn.Sequential(nn.LazyLinear(4), Model()).to(torch.float32)
    model(torch.ones(4))
    model, optimizer, loader = fit(model)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    scheduler.step()  # It warns that this is before an update.
    optimizer.step()
    print(random.random(), torch.rand(1).item())
    return model, optimizer, scheduler, loader


@idiom
def a_sweep_that_defines_its_classes():
    backbone, data = nn.Linear(4, 1), torch.ones(8, 4)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone = backbone

        def forward(self, inputs):
            return backbone(inputs)

    class Rows(Dataset):
        def __len__(self):
            return len(data)

        def __getitem__(self, index):
            return (data[index],)

    class Custom(torch.optim.SGD):
        def step(self):
            backbone.bias.data += 1

    return backbone, data, Net, Rows, Custom, *fit(Net(), Custom, DataLoader(Rows(), 4))


@idiom
def a_parametrized_layer():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(4, 1))  # It gets a class of its own, which refers to it.
    return layer.bias, type(layer), *fit(layer)


@idiom
def a_pass_that_outlives_its_loader():
    loader = DataLoader(rows(), 4)
    batches, loader = iter(loader), weakref.ref(loader)
    next(batches)
    print(loader() is None, sorted(vars(batches)))
    return (batches,)


@idiom
def persistent_workers():
    loader = DataLoader(rows(), 4, num_workers=1, persistent_workers=True)
    fit(loader=loader)
    return *fit(loader=loader), loader._iterator


@idiom
def attributes_of_classes_and_instances():
    for value in (*fit(kind=Descent), Descent.step, Descent.step.__wrapped__):
        print(sorted(vars(value)), sorted(vars(type(value))))


@idiom
def a_copied_class():
    fit()
    members = {name: value for name, value in vars(Model).items() if name != "__init__"}
    model = type("Copy", Model.__bases__, members)()
    model.body = nn.Linear(4, 1)
    return fit(model)


@idiom
def a_class_that_forbids_changes():
    class Frozen(type):
        def __setattr__(cls, name, value):
            raise AttributeError(name)

    class Net(Model, metaclass=Frozen):
        pass

    return fit(Net())


@idiom
def calls_by_other_ways():
    class Net(Model):
        def __call__(self, inputs):
            return super().__call__(inputs) * 2

    class Loader(DataLoader):
        def __iter__(self):
            batches = super().__iter__()
            yield batches.__next__()

    return fit(Net(), loader=Loader(rows(), 4))


@idiom
def pickled_bytes():
    model, optimizer, loader = fit(kind=Descent)
    functions = (torch.save, torch.autograd.backward, DataLoader.__iter__, dist.all_reduce, nn.Module.__call__)
    with mock.patch("uuid.uuid4", return_value=uuid.UUID(int=0)):  # cloudpickle labels each class with one.
        for module in (pickle, dill, cloudpickle):
            values = (model, loader, *functions) + (() if module is dill else (optimizer,))  # dill fails on any.
            print([hashlib.sha256(saved(value, module)).hexdigest() for value in values])
    print([copy.deepcopy(function) is function for function in functions], yaml.dump(functions))


@idiom
def what_a_debugger_or_profiler_sees():
    files = set()

    def trace(frame, event, argument):
        files.add(frame.f_code.co_filename)

    fit()  # PyTorch imports some of its parts on first use.
    sys.settrace(trace)
    sys.setprofile(trace)
    fit(kind=Descent)
    sys.settrace(None)
    sys.setprofile(None)
    print(*sorted(files), sep="\n")


@idiom
def copies_and_traces():
    model, inputs = fit()[0].eval(), torch.ones(2, 4)
    for other in (
        copy.deepcopy(model),
        torch.load(io.BytesIO(saved(model)), weights_only=False),
        torch.jit.trace(model, inputs),
        torch.fx.symbolic_trace(nn.Sequential(model)),
        torch.export.export(model, (inputs,), strict=False).module(),
        torch.export.export(model, (inputs,), strict=True).module(),
    ):
        print(other(inputs).sum().item().hex(), getattr(other, "code", ""))


@idiom
def torchscript():
    def backward(x: torch.Tensor):
        torch.autograd.backward([x.sum()])

    def save(x: torch.Tensor):
        torch.save(x, "/dev/null")

    for value in (backward, save, fit()[0]):
        print(torch.jit.script(value).code)
    return fit(torch.jit.script(Model()))


@idiom
def introspection():
    model, optimizer, loader = fit()
    for function in (
        model.__call__,
        optimizer.step,
        loader.__iter__,
        torch.save,
        torch.autograd.backward,
        dist.barrier,
    ):
        print(re.sub("0x[0-9a-f]+", "", f"{function!r} {type(function)} {inspect.signature(function)}"))
        print(function.__module__, function.__code__.co_filename, inspect.getsourcelines(function)[1], function.__doc__)
    print(inspect.isfunction(torch.save), torch.autograd.backward in torch.overrides.get_ignored_functions())


@idiom
def mocks():
    with mock.patch("torch.save", autospec=True) as save, mock.patch.object(nn.Module, "__call__", return_value=1):
        torch.save(Model()(), "nowhere")
        print(save.call_args)
    return fit()


@idiom
def warnings_at_each_depth():
    def warn(*args):
        for level in range(1, 9):
            warnings.warn(f"level {level}", stacklevel=level)

    class Noisy:
        def __reduce__(self):
            warn()
            return int, ()

    model = Model()
    model.register_forward_hook(warn)
    model.body[0].weight.register_hook(warn)
    loader = DataLoader(rows(), 8, collate_fn=lambda items: warn() or [torch.ones(4)])
    optimizer = fit(model, lambda parameters: torch.optim.SGD(2 * [*parameters], lr=0.1), loader)[1]
    optimizer.step(warn)
    saved(Noisy())
    model(torch.ones(4)).backward(create_graph=True)
    iter(DataLoader(rows(), num_workers=len(os.sched_getaffinity(0)) + 1, multiprocessing_context="fork"))


@idiom
def tracebacks():
    model, optimizer, _ = fit()
    attempt(model, torch.ones(5))
    attempt(torch.ones(1).backward)
    attempt(optimizer.step, lambda: 1 / 0)
    attempt(torch.optim.SGD, [], lr=0.1)
    attempt(list, DataLoader([object()]))
    attempt(saved, lambda: None)
    attempt(torch.save)
    attempt(dist.barrier)
    attempt(safetensors.torch.save_file, {"name": 1}, "file")
    model(None)


@idiom
def an_import_that_warns_and_fails():
    fit()
    Path("broken").mkdir(exist_ok=True)
    Path("broken/strategy.py").write_text("import warnings; warnings.warn('old', stacklevel=2); 1 / 0")
    for package in ("lightning", "lightning.pytorch", "lightning.pytorch.strategies"):
        sys.modules[package] = mock.Mock(__path__=["broken"], __spec__=mock.MagicMock())
    attempt(exec, "import lightning.pytorch.strategies.strategy")
    print([type(finder).__name__ for finder in sys.meta_path])


@idiom
def an_exit_within_backward():
    model = fit()[0]
    model.body[0].weight.register_hook(lambda gradient: sys.exit(3))
    fit(model)


@idiom
def an_interrupt_within_a_loader():
    class Interrupted(DataLoader):
        def _get_iterator(self):
            raise KeyboardInterrupt

    fit()
    fit(loader=Interrupted(rows()))


@idiom
def the_deepest_model_that_runs():
    fit()
    model, depth = nn.Identity(), 0
    try:
        while True:
            model, depth = nn.Sequential(model), depth + 1
            model(0)
    except RecursionError:
        print(depth)


@idiom
def hooks_and_modes():
    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.autograd.backward or function is torch.Tensor.backward:
                print(function.__name__)
            return function(*args, **kwargs or {})

    nn.modules.module.register_module_forward_hook(lambda module, *_: print(type(module).__name__))
    model, optimizer, _ = fit()
    optimizer.register_step_post_hook(lambda *_: print("stepped"))
    with Mode():
        torch.autograd.backward(model(torch.ones(4)))
        optimizer.step()


@idiom
def functional_transforms():
    model = fit()[0].eval()
    loss = functools.partial(torch.func.functional_call, model)
    gradients = torch.func.vmap(torch.func.grad(lambda *args: loss(*args).sum()), in_dims=(None, 0))
    print(gradients(dict(model.named_parameters()), torch.ones(2, 4)))


@idiom
def closures_checkpoints_and_scaling():
    model = Model()
    optimizer, scaler = torch.optim.LBFGS(model.parameters(), max_iter=2), torch.amp.GradScaler("cpu")

    def closure(reentrant=True):
        loss = checkpoint(model, torch.ones(4, requires_grad=True), use_reentrant=reentrant).square().sum()
        scaler.scale(loss).backward()
        return loss

    print(optimizer.step(closure), closure(reentrant=False))
    print(scaler.step(torch.optim.SGD(model.parameters(), lr=0.1)), model.body[0].bias)
    return model, scaler


@idiom
def the_profiler():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        fit()
    names = [event.name for event in profile.events()]
    print([name for name in names if "::" not in name])


@idiom
def ddp_and_collectives():
    class Done(dist.Work):
        def wait(self, timeout=None):
            print("waited")
            return True

    one_rank()
    values = fit(nn.parallel.DistributedDataParallel(Model()))
    tensor = torch.ones(2)
    print(dist.all_reduce(tensor, async_op=True).wait(), Done().wait(), tensor)
    attempt(dist.broadcast, tensor, src=1)
    attempt(dist.Work.wait, None)
    values[0].module.body[0].weight.register_hook(lambda gradient: 1 / 0)
    attempt(values[0](torch.ones(4)).sum().backward)
    return values


@idiom
def whatever_is_hooked_within_compiled_code():
    one_rank()
    model, scaler = Model().eval(), torch.amp.GradScaler("cpu")
    optimizer, loader = torch.optim.SGD(model.parameters(), lr=0.1), DataLoader(rows(), 8)

    @torch.compile(backend="eager")
    def everything(inputs):
        for (batch,) in loader:
            scaler.scale(model(batch + inputs).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        torch.save(inputs + 1, io.BytesIO())
        safetensors.torch.save_file({"inputs": inputs + 2}, "file")
        dist.all_reduce(inputs)
        return dist._functional_collectives.all_reduce(inputs + 3, "sum", dist.group.WORLD) + 4

    for _ in range(3):
        print(everything(torch.ones(4)))
        print_graph_counts()


print_results({name: IDIOMS[name] for name in sys.argv[1:] or IDIOMS})
