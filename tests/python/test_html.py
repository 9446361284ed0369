"""The HTML report, in Chromium. Every page is also held to making no request and logging nothing."""

import base64
import io
import itertools
import os
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support import cli, execute, launch, script, torchrun, unavailable

import stepwatch

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        unavailable("chromium is not installed (Debian: chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser):
    visited, requested, complaints = [], [], []

    def open_page(file, **options):
        page = browser.new_page(**{"viewport": {"width": 1100, "height": 2000}, **options})
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        visited.append(Path(file).absolute().as_uri())
        page.goto(visited[-1])
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert complaints == []
    assert requested == visited


def page_of(*arguments):
    cli("report", "--format", "html", "-o", "run.html", *arguments)
    return "run.html"


def work(**seconds):
    for phase, length in seconds.items():
        with stepwatch.scope(phase):
            time.sleep(length)
    stepwatch.step(samples=8)


def record_ranks(monkeypatch, count, steps, step):
    """One after another, since only the lengths of their steps are compared."""
    monkeypatch.setenv("WORLD_SIZE", str(count))
    for rank in range(count):
        monkeypatch.setenv("RANK", str(rank))
        with stepwatch.start("run", auto=False, run_id="job"):
            for number in range(1, steps + 1):
                step(rank, number)


def point(page, selector, across, down=0.5):
    """A place in a chart, as shares of what lies right of its scale."""
    scale_width = 52
    box = page.locator(f"{selector} canvas").bounding_box()
    return box["x"] + scale_width + across * (box["width"] - scale_width), box["y"] + down * box["height"]


def tooltip_at(page, *where):
    page.mouse.move(*point(page, *where))
    expect(page.locator("#tooltip")).to_be_visible()
    return page.inner_text("#tooltip")


def drag(page, selector, begin, end):
    page.mouse.move(*point(page, selector, begin))
    page.mouse.down()
    page.mouse.move(*point(page, selector, end))
    page.mouse.up()


def drawn(page, selector):
    """The chart's pixels by row and column, as RGBA."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    url = page.locator(f"{selector} canvas").evaluate("(canvas) => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def colour_of(page, selector, pseudo_element=None):
    style = page.locator(selector).first.evaluate(
        "(element, part) => getComputedStyle(element, part).backgroundColor", pseudo_element
    )
    return [int(channel) for channel in re.findall(r"\d+", style)]


def test_hover_gives_values_dragging_zooms_and_a_click_shows_the_ranks(visit, monkeypatch):
    def step(rank, number):
        if number == 15:
            with stepwatch.scope("checkpoint"):
                time.sleep(0.1)
        work(data=0.03 if rank == 2 else 0.001, forward=0.002, communication=0.001 if rank == 2 else 0.03)

    record_ranks(monkeypatch, 4, 20, step)
    run = stepwatch.load("run", warmup=0)
    page = visit(page_of("run", "--warmup", "0"))
    assert run.summary()["findings"][0]["advice"] in page.inner_text("main")

    columns = run.steps()
    forward_ms = [ms for step, ms in zip(columns["step"], columns["forward_ms"], strict=True) if step == 7]
    text = tooltip_at(page, "#step-time", 6.5 / 20)
    assert text.startswith("Step 7\n")
    assert float(re.search(r"forward\s+(\S+) ms", text)[1]) == pytest.approx(np.mean(forward_ms), rel=0.01)
    assert re.match(r"Rank 2\s+Step 7\s+Late\s+\d", tooltip_at(page, "#heat-map", 6.5 / 20, 2.5 / 4))
    assert "Mean" in tooltip_at(page, "#gauge-0", 0.6)
    assert re.search(r"\d+ steps?\s", tooltip_at(page, "#histogram", 0.01))

    heat = drawn(page, "#heat-map")[5:-5, 60:, :3]
    darkness = [255 - row.mean() for row in np.array_split(heat, 4)]
    assert np.argmax(darkness) == 2

    data_colour = colour_of(page, "#legend .data", "::before")
    assert data_colour == colour_of(page, "#rank-rows .data") == colour_of(page, "#phases .phase.data", "::before")
    assert (drawn(page, "#step-time") == [*data_colour, 255]).all(axis=2).any()

    drag(page, "#heat-map", 10.2 / 20, 17.8 / 20)
    assert tooltip_at(page, "#step-time", 0.01).startswith("Step 11\n")
    assert "Step 18\n" in tooltip_at(page, "#gauge-0", 0.99)

    page.mouse.click(*point(page, "#step-time", 1.5 / 8))
    expect(page.locator("#one-step h2")).to_have_text("Step 12")
    step_ms = [ms for step, ms in zip(columns["step"], columns["step_ms"], strict=True) if step == 12]
    shown_ms = [float(text.split()[0]) for text in page.locator(".rank-row > :nth-child(3)").all_inner_texts()]
    assert shown_ms == pytest.approx(step_ms, rel=0.01)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#one-step h2")).to_have_text("Step 13")
    page.click("#slowest button:text-is('15')")
    expect(page.locator("#one-step .legend")).to_contain_text("checkpoint")

    page.click("#zoom-out")
    assert tooltip_at(page, "#step-time", 0.01).startswith("Step 1\n")


def test_a_spike_among_many_steps_can_be_clicked(visit):
    with stepwatch.start("run", auto=False):
        for number in range(1, 30_001):
            if number == 20_003:
                time.sleep(1)
            stepwatch.step()
    page = visit(page_of("run"))
    page.click("#one-step nav button")
    assert "Longest: step 20,003" in tooltip_at(page, "#step-time", 2 / 3)
    page.mouse.click(*point(page, "#step-time", 2 / 3))
    expect(page.locator("#one-step h2")).to_have_text("Step 20,003")
    expect(page.locator("#heat-map")).to_have_count(0)


def test_one_late_rank_among_many_is_found_on_a_dark_phone(visit, monkeypatch):
    record_ranks(monkeypatch, 70, 2, lambda rank, _: work(data=0.4 if rank == 41 else 0.0001))
    page = visit(page_of("run", "--warmup", "0"), viewport={"width": 360, "height": 2400}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert max(colour_of(page, "body")) < 40
    expect(page.locator(".rank-row").first).to_contain_text("Rank 41")
    assert tooltip_at(page, "#all-ranks", 41.5 / 70).startswith("Rank 41\n")
    assert tooltip_at(page, "#heat-map", 0.5, (5 + 3 * 37.5) / 202).startswith("Rank 41")


def test_names_paths_and_commands_stay_text(visit):
    hostile = "</script></code><img src=x onerror=alert(1)><!--<script>{{data}}&lt;\"'"
    job = """
        import sys, stepwatch

        for _ in range(3):
            with stepwatch.scope(sys.argv[1]), stepwatch.scope("inner \\x1b\\u2028"):
                stepwatch.step()
    """
    launch(script(job, "<b>.py"), hostile, os.fsdecode(b"\xff"))
    page = visit(page_of("run"))
    assert page.locator("#scopes bdi").all_text_contents() == [hostile, "inner \\x1b\u2028"]
    assert f"'<b>.py' '{hostile[:-1]}'\\''' '\\xff'" in page.text_content("#command")
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    page.click("summary")
    expect(page.locator("#scopes bdi").last).to_be_hidden()


def test_each_collective_takes_one_line_of_its_table(visit):
    job = script("""
        import torch, torch.distributed as dist, stepwatch
        dist.init_process_group("gloo")
        for _ in range(12):
            dist.all_reduce(torch.ones(1000))
            stepwatch.step()
    """)
    launch(*torchrun("--nproc-per-node=2"), job)
    page = visit(page_of("run"))
    row = page.locator("#collectives tr", has_text="all_reduce")
    assert row.bounding_box()["height"] < 1.5 * page.locator("#phases tbody tr").first.bounding_box()["height"]


def test_the_verdict_and_the_tables_need_no_script(visit):
    with stepwatch.start("run", auto=False):
        for _ in range(12):
            work(data=0.01)
    finding = stepwatch.load("run").summary()["findings"][0]
    page = visit(page_of("run"), java_script_enabled=False)
    text = page.inner_text("main")
    assert text.index(finding["evidence"]) < text.index(finding["advice"]) < text.index("Where the time goes")
    assert "GPU" not in text


def test_runs_that_are_live_restarted_killed_incomplete_or_without_steps_open(visit, monkeypatch):
    with stepwatch.start("empty", auto=False):
        pass
    page = visit(page_of("empty"))
    expect(page.locator("h1")).to_have_text("No steps to measure.")
    expect(page.locator("#timeline")).to_be_hidden()

    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with stepwatch.start("run", auto=False, run_id="job"):
        work(forward=0.001)
        stepwatch.load("run")  # It flushes the log.
        page = visit(page_of("run", "--warmup", "1"))
        assert "running" in page.inner_text(".facts")
        assert "warm-up" in tooltip_at(page, "#step-time", 0.5)

    job = """
        import os, stepwatch

        stepwatch.start("run", auto=False, run_id="job")
        for _ in range(3):
            stepwatch.step()
        os.kill(os.getpid(), 9)
    """
    execute(sys.executable, script(job), check=False)
    page = visit(page_of("run"))
    assert re.search(r"killed.*rank 1 missing.*1 restart", page.inner_text(".facts"), re.DOTALL)
    assert tooltip_at(page, "#step-time", 0.9).startswith("Step 3, after restart 1\n")


def test_a_notebook_shows_the_report_in_a_frame_that_cannot_reach_it(visit):
    with stepwatch.start("run", auto=False):
        work(**{'"></iframe>&amp;': 0.001})
    output = stepwatch.load("run")._repr_html_()
    Path("notebook.html").write_text(f"<!doctype html><meta charset=utf-8><h1>Notebook</h1>{output}", "utf-8")
    page = visit("notebook.html")
    frame = page.frame_locator("iframe")
    expect(frame.locator("#one-step h2")).to_have_text("Step 1")
    expect(frame.locator("#scopes bdi")).to_have_text('"></iframe>&amp;')
    assert frame.locator("body").evaluate("origin") == "null"
    assert page.inner_text("body").strip() == "Notebook"


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}


def lab_of(colour, vision):
    srgb = np.frombuffer(bytes.fromhex(colour), np.uint8) / 255
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    xyz = to_xyz @ np.clip(vision @ linear, 0, 1) / to_xyz.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_the_phases_and_both_backgrounds_differ_under_each_colour_blindness():
    with stepwatch.start("run", auto=False):
        work()
    names = "|".join([*stepwatch.load("run").summary()["phases"], "card"])
    colours = re.findall(rf"--(?:{names}): #(\w+);", Path(page_of("run")).read_text("utf-8"))
    assert len(colours) == 13
    for (name, vision), (a, b) in itertools.product(VISIONS.items(), itertools.combinations(colours, 2)):
        assert np.linalg.norm(lab_of(a, vision) - lab_of(b, vision)) > 15, (name, a, b)


def test_the_flame_graph_zooms_and_finds_and_the_jobs_text_stays_text(visit):
    launch(
        script("""
        import time, torch

        class Net(torch.nn.Linear):
            def forward(self, inputs):
                time.sleep(0.02 * bool("</script><img src=x>"))
                time.sleep(0.005)
                return super().forward(inputs)

        model = torch.nn.ModuleDict({"<b>": Net(4, 4)})
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(20):
            model["<b>"](torch.ones(4)).sum().backward()
            optimizer.step()
        """)
    )
    page = visit(page_of("run"))
    expect(page.locator("#lines tbody tr").first).to_contain_text("</script><img src=x>")
    expect(page.locator("#modules tbody tr").first).to_contain_text("Net")
    long, short = (page.locator(".frame", has_text=f"job.py:{line} in forward") for line in (6, 7))
    assert long.bounding_box()["width"] > 2 * short.bounding_box()["width"]
    long.hover()
    expect(page.locator("#tooltip")).to_contain_text("<img src=x>")
    page.fill("#flame input", "0.005")
    expect(page.locator(".frame:not(.unmatched)")).to_have_text(["job.py:7 in forward"])
    short.click()
    expect(long).to_have_count(0)
    assert short.bounding_box()["width"] == pytest.approx(page.locator("#flame-graph").bounding_box()["width"], abs=1)
    page.click("#flame header button")
    expect(long).to_have_count(1)
