"""The settings that only a GPU has, as `run --apply` makes them and as `try` measures them."""

from bounds import at_least, equal, noted

GPU_SETTINGS = {"pin_memory": "true", "tf32": "true", "cudnn_benchmark": "true", "autocast": "bfloat16"}


def applying(settings):
    return [f"--apply={setting}" for setting in settings]


def test_each_gpu_setting_is_made(run_job, runner):
    settings = (GPU_SETTINGS | {"compile": "true"} if runner.on_gpu else {"autocast": "bfloat16"}) | {"fused": "true"}
    job = run_job("untuned.py", launcher=applying(map("=".join, settings.items())), limit_s=90)
    setup = job.summary["setup"]
    assert {change["setting"] for change in job.summary["applied"]} == set(settings)
    assert (job.figures["dtypes"], job.figures["fused"]) == (["torch.bfloat16"], True)
    job.assert_on_gpu(
        is_pinned=equal(job.figures["is_pinned"], True),
        **{name: equal(setup.get(name), True) for name in ("tf32", "cudnn_benchmark", "compile")},
    )


def test_try_finds_the_tensor_cores(run_job, runner):
    found = runner.try_settings("untuned.py", budget_s=150)
    job = run_job("untuned.py", launcher=applying(found["apply"]), limit_s=90)
    measured = {change["setting"] for change in found["changes"] if change["speedup"]}
    job.assert_on_gpu(
        not_measured=equal(sorted(set(GPU_SETTINGS) - measured), []),
        diverging=equal([change["setting"] for change in found["changes"] if change["loss"] == "diverges"], []),
        speedup=at_least(found["speedup"], 1.5),
        step_ms=noted(job.summary["step_ms"]["mean"]),
    )
