import sys
from pathlib import Path

from support import PROGRAM, cli, execute, launch, report, script, with_environment

JOB = """
    import stepwatch

    with stepwatch.start("run"):
        stepwatch.step()
"""
ARGUMENTS = "--api-key SECRET1 --hf_token=SECRET2 wandb.api_key=SECRET3 db://me:SECRET4@db/x --max-tokens 512"
STORED = "--api-key *** --hf_token=*** wandb.api_key=*** 'db://***@db/x' --max-tokens 512"
ENVIRONMENT = {"HF_TOKEN": "SECRET5", "ANYTHING_ELSE": "SECRET6"}


def assert_no_secret_is_stored():
    for name in ("text", "json", "html"):
        cli("report", "run", "--format", name, "-o", f"report.{name}")
    files = [*Path("run").iterdir(), *Path().glob("report.*")]
    assert any(b"--max-tokens 512" in file.read_bytes() for file in files if file.suffix == ".swlog")
    assert [file for file in files if b"SECRET" in file.read_bytes()] == []


def test_a_process_stores_its_command_without_secrets():
    execute(sys.executable, script(JOB), *ARGUMENTS.split(), env=with_environment(**ENVIRONMENT))
    assert report()["command"].endswith(f"job.py {STORED}")
    assert_no_secret_is_stored()


def test_the_launcher_stores_what_was_typed_and_passes_it_on_unchanged():
    line = f"PASSWORD=SECRET7 {sys.executable} {script(JOB)} {ARGUMENTS}; echo --token 'SECRET8 SECRET9'"
    result = execute(PROGRAM, "run", "--dir", "run", "--", "sh", "-c", line, env=with_environment(**ENVIRONMENT))
    assert result.stdout == "--token SECRET8 SECRET9\n"
    assert report()["command"].startswith("sh -c 'PASSWORD=*** ")
    assert_no_secret_is_stored()


def test_settings_and_a_fatal_exception_keep_their_secrets_too():
    source = "import stepwatch, os; stepwatch.step(); raise OSError('GET https://host/a?sig=' + 'hunter' + '2 failed')"
    launch(script(source), "WANDB.API_KEY", "hunter2", "wandb login --relogin hunter2", check=False)
    assert "sig=*** failed" in report()["findings"][0]["evidence"]
    assert not any(b"hunter2" in path.read_bytes() for path in Path("run").iterdir())


def test_a_webhook_is_hidden_and_a_plain_message_is_not():
    message = "NaN in forward pass: layer3; unknown token: 50257"
    job = script(f"import stepwatch; stepwatch.step(); raise RuntimeError({message!r})")
    launch(job, "--notify", "https://hooks.slack.com/services/T0/B0/SECRET", "--max-tokens", 512, check=False)
    assert message in report()["findings"][0]["evidence"]
    assert_no_secret_is_stored()
