"""The wheel, and installing from git, each in an environment of its own."""

import os
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import kerf
from support.installs import BUILD, DIGITS, assert_is_digits, attempt, call, loaded_libraries

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def install(folder, *arguments):
    """Makes an environment, installs into it, and returns its site-packages."""
    venv.create(folder, symlinks=True)
    call(*PIP, "--python", folder / "bin" / "python", "install", *arguments, cwd=folder)
    return next(folder.glob("lib/python*/site-packages"))


def assert_works(folder, packages):
    python, command = folder / "bin" / "python", folder / "bin" / "kerf"
    call(python, "-c", f"import kerf; kerf.convert('{DIGITS}', 'function.tflite')", cwd=folder)
    call(python, "-m", "kerf", "convert", DIGITS, "-o", "module.tflite", cwd=folder)
    call(command, "convert", DIGITS, "-o", "command.tflite", cwd=folder)
    for name in ("function", "module", "command"):
        assert_is_digits(folder / f"{name}.tflite")

    script = "import importlib.metadata as m, kerf; print(kerf.__version__, m.version('kerf-onnx'))"
    version = call(command, "--version").split()[1]
    assert call(python, "-c", script, cwd=folder).split() == [version, version]

    libraries = loaded_libraries(packages / "kerf" / "kerf")
    outside = {name for name, path in libraries.items() if packages not in Path(path).parents}
    assert outside == {"libc.so.6", "libm.so.6"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The wheel, by the project's own settings, but of what is already compiled."""
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(compiled NONE)
        add_custom_target(kerf_wheel_command)
        install(SCRIPT "{BUILD}/cmake_install.cmake" COMPONENT wheel)
    """)
    tools = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    flags = ["--no-deps", "--no-build-isolation", f"--config-settings=cmake.source-dir={folder}"]
    call(*PIP, "wheel", kerf.ROOT, "--wheel-dir", folder, *flags, PATH=tools)
    return next(folder.glob("*.whl"))


def test_the_wheel_converts(wheel, tmp_path):
    packages = install(tmp_path, "--no-deps", "--no-index", wheel)
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    assert_works(tmp_path, packages)

    verify = [tmp_path / "bin" / "kerf", "verify", DIGITS, tmp_path / "command.tflite"]
    assert "try: pip install 'kerf-onnx[verify]'" in attempt(*verify).stdout
    (packages / "runtimes.pth").write_text(sysconfig.get_path("purelib"))
    assert call(*verify).endswith("verdict match\n")


def test_the_wheel_is_small_typed_and_for_any_python(wheel):
    assert wheel.match("kerf_onnx-*-py3-none-linux_*.whl")
    assert wheel.stat().st_size < 15e6
    with zipfile.ZipFile(wheel) as archive:
        sizes = {file.filename: file.file_size for file in archive.infolist()}
        (metadata,) = (name for name in sizes if name.endswith("/METADATA"))
        lines = archive.read(metadata).decode().splitlines()
    needs = [line for line in lines if line.startswith("Requires-Dist") and "extra ==" not in line]
    assert needs == ["Requires-Dist: numpy>=1.23"]
    assert "kerf/py.typed" in sizes
    assert sizes["kerf/kerf"] < 1e6
    for library in ("nanopb", "openblas", "jpeg", "png", "zlib", "jansson"):
        assert any(name.startswith("kerf/licenses/") and library in name for name in sizes)


@pytest.mark.slow
def test_an_install_from_git_converts(tmp_path):
    """This compiles the last commit, with the build's requirements and NumPy from the index."""
    assert_works(tmp_path, install(tmp_path, f"git+{kerf.ROOT.as_uri()}"))
