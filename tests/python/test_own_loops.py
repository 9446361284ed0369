"""Loops without a DataLoader or an optimizer, and loops that sample from their model."""

import sys
import textwrap

import pytest
from support import assert_adds_up, causes, execute, last_json, launch, record_stack, report, script, share

PRELUDE = """
import time, torch, stepwatch
from torch import nn

model = nn.Sequential(nn.Embedding(64, 32), nn.Linear(32, 64))

def learn(x):
    model(x).square().mean().backward()
    optimizer.step()

def sample(rows, tokens=8):
    x = torch.zeros(rows, 4, dtype=torch.long)
    with torch.no_grad():
        for _ in range(tokens):
            x = torch.cat([x, model(x)[:, -1].argmax(-1, keepdim=True)], 1)
    return x

def tokens(rows=8, width=16):
    return torch.randint(64, (rows, width))
"""
OPTIMIZER = "optimizer = torch.optim.SGD(model.parameters(), 1e-3)\n"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def record_loops(**loops):
    """One process records each loop into a run of its name."""
    parts = (
        f"with stepwatch.start({name!r}):\n" + textwrap.indent(textwrap.dedent(loop), "    ")
        for name, loop in loops.items()
    )
    assert "stepwatch: warning" not in execute(sys.executable, script(PRELUDE + OPTIMIZER + "\n".join(parts))).stderr
    return {name: report(name) for name in loops}


def counts(summary):
    return summary["steps"], summary["samples"], summary["tokens"]


def test_an_update_by_hand_has_steps_and_is_the_optimizer():
    summary, _ = record_stack("handwritten_update")
    assert counts(summary) == (60, 3840, None)
    assert share(summary, "optimizer") > 0
    assert "host_code" not in causes(summary)
    assert any("each backward pass counts as a step" in note for note in summary["notes"])
    assert_adds_up(summary)


def test_gradients_are_steps_of_a_model_in_training_mode_only():
    loop = """
for _ in range(20):
    grads = torch.autograd.grad(model(tokens()).square().mean(), list(model.parameters()))
"""
    launch(script(PRELUDE + "model.eval()" + loop + "model.train()" + loop))
    assert report()["steps"] == 20


def test_the_function_that_makes_the_batch_is_data():
    summary, _ = record_stack("own_batches_no_samples")
    assert (*counts(summary), summary["samples_source"]) == (100, 800, 51_200, "input")
    assert summary["phases"]["data"]["seconds"] > 0.015 * (100 - summary["warmup_steps"])
    assert causes(summary) == ["input_io"]
    assert summary["findings"][0]["where"].endswith("in get_batch")
    assert summary["findings"][0]["advice"].startswith("Prefetch")
    assert_adds_up(summary)


def test_a_batch_is_followed_through_generators_and_arguments_and_other_work_stays_other():
    launch(
        script(
            PRELUDE
            + OPTIMIZER
            + """
def batches():
    while True:
        time.sleep(0.02)
        yield {"ids": tokens()}

def log(x):
    time.sleep(0.01)

source = batches()
for _ in range(60):
    batch = next(source)
    ids = batch["ids"][:, :-1]
    learn(ids)
    metric = log(ids)
"""
        )
    )
    summary = report()
    assert counts(summary) == (60, 480, 480 * 15)
    assert share(summary, "data") / share(summary, "other") == pytest.approx(2, rel=0.4)


def test_repeated_prompts_count_as_what_the_model_was_given():
    assert counts(record_stack("text_batches_counted")[0]) == (40, 320, 20_480)


def test_inputs_give_the_right_counts_or_none():
    runs = record_loops(
        accumulated="""
        for _ in range(10):
            for _ in range(3):
                model(tokens()).sum().backward()
            optimizer.step()
        """,
        gradients="""
        for _ in range(10):
            for _ in range(3):
                torch.autograd.grad(model(tokens()).sum(), list(model.parameters()))
            optimizer.step()
        """,
        two_views="""
        for _ in range(10):
            (model(tokens()) * model(tokens())).sum().backward()
            optimizer.step()
        """,
        same_again="""
        for _ in range(10):
            x = tokens()
            model(x).sum().backward()
            learn(x)
        """,
        only_a_loss="""
        for _ in range(10):
            x = tokens()
            nn.CrossEntropyLoss()(model[0].weight[x.view(-1)] @ model[1].weight.T, x.view(-1)).backward()
            optimizer.step()
        """,
        edges="""
        class Links(nn.Embedding):
            def forward(self, edges):
                return self.weight[edges].prod(0).sum(1)
        links = Links(64, 8)
        for _ in range(10):
            links(tokens(2, 500)).sum().backward()
            optimizer.step()
        """,
        text_pairs="""
        class Encoder(nn.Embedding):
            def forward(self, input_ids):
                return self.weight[input_ids].mean(1)
        encode = Encoder(64, 8)
        for _ in torch.utils.data.DataLoader([("question", "answer")] * 80, 8):
            (encode(input_ids=tokens()) * encode(input_ids=tokens())).sum().backward()
            optimizer.step()
        """,
        time_first="""
        recurrent = nn.Sequential(nn.Embedding(64, 8), nn.GRU(8, 8))
        for _ in range(10):
            recurrent(tokens(35, 20))[0].sum().backward()
            optimizer.step()
        """,
    )
    assert {name: counts(summary) for name, summary in runs.items()} == {
        "accumulated": (10, 240, 3840),
        "gradients": (10, 240, 3840),
        "two_views": (10, None, None),
        "same_again": (10, None, None),
        "only_a_loss": (10, None, None),
        "edges": (10, None, None),
        "text_pairs": (10, 80, None),
        "time_first": (10, None, 7000),
    }


@pytest.mark.parametrize("arguments", [(), ("eval", "noloader")])
def test_rollouts_are_generation_and_no_evaluation(arguments):
    summary, result = record_stack("rollout", *arguments)
    assert (summary["steps"], summary["samples"], summary["generated_tokens"]) == (100, 800, 800 * 32)
    assert (share(summary, "generation"), share(summary, "evaluation")) == (
        pytest.approx(last_json(result), abs=0.1),
        0,
    )
    assert causes(summary)[0] == "generation"
    assert "cache" in summary["findings"][0]["advice"]
    sampling = next(line for line in summary["lines"] if "multinomial" in line["source"])
    assert "forward" not in sampling["phases"]
    assert_adds_up(summary)


def test_samples_that_training_does_not_use_are_evaluation():
    runs = record_loops(
        shown="""
        for step in range(20):
            if step % 5 == 4:
                sample(rows=1)
            learn(tokens())
        """,
        tested="""
        for step, x in enumerate(torch.utils.data.DataLoader(tokens(160), 8)):
            learn(x)
            if step % 5 == 0:
                sample(rows=8, tokens=12)
        """,
        many_shown="""
        for step in range(20):
            learn(tokens())
            if step % 5 == 0:
                sample(rows=32)
        """,
        sliced="""
        held_out = tokens(160)
        for step in range(20):
            learn(tokens())
            with torch.no_grad():
                for row in range(0, 160, 8):
                    model(held_out[row : row + 8])
        """,
        declared="""
        for step in range(20):
            with stepwatch.scope("generation"):
                sample(rows=1)
            learn(tokens())
        """,
    )
    for name in ("shown", "tested", "many_shown", "sliced"):
        assert (runs[name]["samples"], runs[name]["generated_tokens"], share(runs[name], "generation")) == (
            160,
            None,
            0,
        )
        assert share(runs[name], "evaluation") > 0
    assert (runs["declared"]["generated_tokens"], share(runs["declared"], "evaluation")) == (160, 0)
