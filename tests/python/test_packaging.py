"""Each way of installing gives a working product, outside the checkout."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from support import (
    BUILD_TIMEOUT_S,
    ROOT,
    assert_refused,
    borrowing_objects,
    execute,
    launch,
    script,
    unavailable,
    with_environment,
)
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


def new_python(folder, *options):
    execute(sys.executable, "-m", "venv", "--without-pip", *options, folder)
    return Path(folder, "bin/python").absolute()


def pip_install(python, *arguments, **options):
    execute(sys.executable, "-m", "pip", "--python", python, "install", *arguments, **options)


def check_records(*program, python, **options):
    # The job imports nothing, so only the launcher's sitecustomize can have brought stepwatch in.
    job = "import sys; sys.modules['stepwatch'].step(samples=3)"
    result = execute(*program, "run", "--dir", "run", "--", python, "-c", job, **options)
    assert result.stderr.startswith("\nstepwatch: 1 step")
    shutil.rmtree("run")


def check_environment(folder):
    """An environment with stepwatch records its own Python, and lends its package to one that has none."""
    python = Path(folder, "bin/python")
    execute(python, ROOT / "scripts/check_wheel.py")
    check_records(python, "-m", "stepwatch", python="bare/bin/python")
    link = Path(f"{folder}-link")  # As pipx and `uv tool` make.
    link.symlink_to(f"{folder}/bin/stepwatch")
    check_records(f"./{link}", python="bare/bin/python")
    (package,) = Path(folder).glob("lib/*/site-packages/stepwatch")
    assert (package / "py.typed").exists()
    assert (package / "_core/__init__.pyi").exists()


def check_uv_with_symlinks(wheel):
    uv = [sys.executable, "-m", "uv", "--no-config", "--offline", "--cache-dir", "uv-cache"]
    execute(*uv, "pip", "install", "--python", new_python("linked"), "--link-mode=symlink", wheel)
    assert Path("linked/bin/stepwatch").resolve().is_relative_to(Path("uv-cache").resolve())
    check_environment("linked")


def check_user_folder(wheel):
    python = new_python("open", "--system-site-packages")  # Other environments don't see the user's packages.
    user = with_environment(PYTHONUSERBASE=Path("user").absolute())
    pip_install(python, "--no-index", "--user", "--ignore-installed", wheel, env=user)
    check_records(python, "-m", "stepwatch", python=python, env=user)
    check_records("user/bin/stepwatch", python="bare/bin/python")


def check_target_folder(wheel):
    python = "bare/bin/python"
    pip_install(python, "--no-index", "--target", "target", wheel)
    on_the_path = with_environment(PYTHONPATH="target")
    check_records(python, "-m", "stepwatch", python=python, env=on_the_path)
    check_records("target/bin/stepwatch", python=python)
    shutil.rmtree("target/bin")
    assert_refused(execute(python, "-m", "stepwatch", "--version", env=on_the_path, check=False), "reinstall")


@pytest.mark.compiles
def test_a_git_url_and_its_wheel_install_with_pip_and_uv(source):
    """One build serves all, since pip keeps the wheel of a URL that names a commit."""
    commit = execute("git", "rev-parse", "HEAD", cwd=source).stdout.strip()
    unoptimised = with_environment(SKBUILD_CMAKE_BUILD_TYPE="None")  # It saves minutes. `make install` optimises.
    url, cache = f"git+{source.as_uri()}@{commit}", Path("cache").resolve()
    pip_install(new_python("clean"), "--cache-dir", cache, url, env=unoptimised, timeout=BUILD_TIMEOUT_S)
    shutil.rmtree(source)
    (wheel,) = cache.rglob("stepwatch-*.whl")
    check_wheel(wheel)


def check_wheel(wheel):
    new_python("bare")
    check_environment("clean")
    check_uv_with_symlinks(wheel)
    check_user_folder(wheel)
    check_target_folder(wheel)


def test_the_module_becomes_the_program():
    """Python ignores some signals, which the job must not inherit."""
    job = ["sh", "-c", "grep SigIgn /proc/self/status; exit 7"]
    result = execute(sys.executable, "-m", "stepwatch", "run", "--dir", "run", "--", *job, check=False)
    assert (result.returncode, result.stdout) == (7, execute(*job, check=False).stdout)
    assert_refused(execute(sys.executable, "-m", "stepwatch", "fly", check=False), "unknown command 'fly'")


@pytest.mark.parametrize("library", ["libstdc++.so.6", "libgcc_s.so.1"])
def test_an_extension_gets_the_newer_cpp_runtime_that_it_brings(library):
    compile_library = ["gcc", "-shared", "-fPIC", "-nostdlib", "-o"]
    versions = script("NEWER_99 { global: newer; };", "versions.map")
    runtime = script("int newer(void) { return 99; }", "runtime.c")
    execute(*compile_library, library, runtime, f"-Wl,-soname,{library},--version-script,{versions}")
    extension = script("int newer(void); int answer(void) { return newer(); }", "extension.c")
    execute(*compile_library, "extension.so", extension, library, "-Wl,-rpath,$ORIGIN")
    job = "import ctypes, sys; print(ctypes.CDLL('./extension.so').answer(), 'stepwatch._core' in sys.modules)"
    assert execute(sys.executable, "-c", job).stdout == "99 False\n"
    assert launch("-c", job).stdout == "99 True\n"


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
