"""Each way of installing gives a working product, outside the checkout."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from support import BUILD_TIMEOUT_S, ROOT, borrowing_objects, execute, unavailable, with_environment
from test_timers_ranks import mpirun


@pytest.fixture
def source():
    """The working tree as a fresh repository."""
    files = execute("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT, check=False)
    if files.returncode != 0:
        unavailable("this is not a git checkout")
    for name in filter(None, files.stdout.split("\0")):
        if (ROOT / name).exists():
            Path("source", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("source", name))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "Add everything"]):
        execute("git", *command, cwd="source")
    return Path("source").resolve()


def check_installation(*arguments):
    """Gives these to the pip of a new environment."""
    execute(sys.executable, "-m", "venv", "clean")
    unoptimised = with_environment(SKBUILD_CMAKE_BUILD_TYPE="None")  # It saves minutes. `make install` optimises.
    execute("clean/bin/pip", "install", *arguments, env=unoptimised, timeout=BUILD_TIMEOUT_S)
    shutil.rmtree("source", ignore_errors=True)
    # The job imports nothing, so only the launcher's sitecustomize can have brought stepwatch in.
    job = "import sys; sys.modules['stepwatch'].step(samples=3)"
    result = execute("clean/bin/stepwatch", "run", "--dir", "run", "--", "clean/bin/python", "-c", job)
    assert result.stderr.startswith("\nstepwatch: 1 step")
    reader = "import stepwatch; print(stepwatch.load('run').summary()['samples'])"
    assert execute("clean/bin/python", "-c", reader).stdout == "3\n"
    (package,) = Path("clean").glob("lib/*/site-packages/stepwatch")
    assert (package / "py.typed").exists()
    assert (package / "_core/__init__.pyi").exists()
    shutil.rmtree("clean")
    shutil.rmtree("run")


@pytest.mark.compiles
def test_pip_installs_from_a_git_url_and_from_a_wheel(source):
    """One build serves both, since pip keeps the wheel of a URL that names a commit."""
    commit = execute("git", "rev-parse", "HEAD", cwd=source).stdout.strip()
    check_installation("--cache-dir", Path("cache").resolve(), f"git+{source.as_uri()}@{commit}")
    (wheel,) = Path("cache").rglob("stepwatch-*.whl")
    check_installation("--no-index", wheel)


def test_the_sdist_holds_every_file_of_a_clone(source):
    """So it builds as the clone does."""
    execute(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", "dist", source)
    (sdist,) = Path("dist").glob("stepwatch-*.tar.gz")
    with tarfile.open(sdist) as archive:
        packed = {file.name.partition("/")[2]: archive.extractfile(file).read() for file in archive if file.isfile()}
    names = execute("git", "ls-files", "-z", cwd=source).stdout.split("\0")[:-1]
    assert packed.keys() == {*names, "PKG-INFO"}
    assert [name for name in names if packed[name] != (source / name).read_bytes()] == []


@pytest.mark.compiles
def test_cmake_builds_a_library_and_a_program_that_need_no_python(source):
    no_python = "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"
    quickly = ["-GNinja", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_UNITY_BUILD=ON"]
    borrowing = with_environment(**borrowing_objects("check"))  # The system's headers aren't those of pip's packages.
    configured = execute("cmake", "-S", source, "-B", "build", *quickly, no_python, env=borrowing, check=False)
    if "Could not find a package" in configured.stderr:
        unavailable("fmt or nlohmann-json is not installed on the system")
    execute("cmake", "--build", "build", timeout=BUILD_TIMEOUT_S)
    execute("cmake", "--install", "build", "--prefix", "prefix")
    shutil.rmtree(source)
    shutil.rmtree("build")
    check_cpp_examples()


def check_cpp_examples():
    shutil.copytree(ROOT / "examples/cpp", "example")
    configure = ["cmake", "-S", "example", "-GNinja", f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}"]
    execute(*configure, "-B", "without-mpi", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON")
    execute(*configure, "-B", "build")
    execute("cmake", "--build", "build")
    assert execute("build/fit_line", "alone").stdout == "y = 3.0 x + 1.0\n"
    execute("prefix/bin/stepwatch", "run", "--dir", "launched", "--", "build/fit_line", "ignored")
    for run in ("alone", "launched"):
        summary = json.loads(execute("prefix/bin/stepwatch", "report", "--format", "json", run).stdout)
        assert (summary["steps"], summary["samples"], summary["verdict"]) == (500, 500 * 4096, "input_cpu")

    if not shutil.which("mpirun") or not shutil.which("mpicxx"):
        unavailable("MPI is not installed")
    table = mpirun(2, "build/mpi_timers").stdout.splitlines()
    assert table[0] == "(min, max) time across ranks (ms):"
    assert [line.split()[0] for line in table[1:]] == ["forward", "communication", "checkpoint"]
