"""`cmake --install`, and C programs that are built against it."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import kerf, models
from support.installs import BUILD, DIGITS, assert_is_digits, attempt, call, loaded_libraries

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libkerf.a")).parent


def pkg_config(libdir, *flags):
    return shlex.split(call("pkg-config", *flags, "kerf", PKG_CONFIG_PATH=libdir / "pkgconfig"))


def test_the_command_converts(prefix, tmp_path):
    call(prefix / "bin" / "kerf", "convert", DIGITS, "-o", "digits.tflite", cwd=tmp_path)
    assert_is_digits(tmp_path / "digits.tflite")


@pytest.mark.parametrize(("library", "table"), [("libkerf.so", "-D"), ("libkerf.a", "-g")])
def test_only_the_public_functions_are_exported(prefix, libdir, tmp_path, library, table):
    listing = tmp_path / "prototypes"
    source = HERE / "convert.c"
    call("gcc", "-fsyntax-only", "-aux-info", listing, "-I", prefix / "include", source)
    declared = re.findall(r"/include/kerf/.* extern [^(]*\b(\w+) \(", listing.read_text())
    exported = call("nm", table, "--defined-only", libdir / library)
    assert "kr_convert" in declared
    assert sorted(re.findall(r"^\w+ \w (\S+)", exported, re.M)) == sorted(declared)


@pytest.mark.parametrize(
    ("compiler", "static"),
    [("cc -std=c11", False), ("cc -std=c11", True), ("c++ -std=c++11 -x c++", False)],
)
def test_a_program_built_through_pkg_config_converts(prefix, libdir, tmp_path, compiler, static):
    program = tmp_path / "convert"
    linking = ["--static"] if static else []
    flags = pkg_config(libdir, "--cflags", "--libs", *linking)
    call(*compiler.split(), *STRICT, HERE / "convert.c", "-o", program, *linking, *flags)
    search = {} if static else {"LD_LIBRARY_PATH": libdir}
    version = call(program, DIGITS, "digits.tflite", cwd=tmp_path, **search).strip()
    assert_is_digits(tmp_path / "digits.tflite")
    assert [version] == pkg_config(libdir, "--modversion")
    assert call(prefix / "bin" / "kerf", "--version") == f"kerf {version}\n"


def test_programs_built_through_find_package_convert(prefix, libdir, tmp_path):
    (version,) = pkg_config(libdir, "--modversion")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(kerf {version} REQUIRED)
        add_executable(shared "{HERE}/convert.c")
        add_executable(static "{HERE}/convert.c")
        target_link_libraries(shared kerf::kerf)
        target_link_libraries(static kerf::static)
    """)
    call("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    call("cmake", "--build", tmp_path)
    for name in ("shared", "static"):
        call(tmp_path / name, DIGITS, f"{name}.tflite", cwd=tmp_path)
        assert_is_digits(tmp_path / f"{name}.tflite")
        assert ("libkerf.so.0" in loaded_libraries(tmp_path / name)) == (name == "shared")


def test_all_missing_packages_are_named(tmp_path):
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"]
    result = attempt("cmake", "-S", kerf.ROOT, "-B", tmp_path, *nowhere)
    assert result.returncode != 0
    assert re.search(
        r"apt-get install libnanopb-dev libopenblas-serial-dev .*libpng-dev", result.stdout
    )


def assert_threads_agree_with_the_command(folder, *flags):
    """The jobs use every library: OpenBLAS to calibrate, both image decoders, and Jansson."""
    model = models.build(
        """(float[1,3,16,16] x) => (y) {
            c = Conv(x, first)
            [leaky] l = LeakyRelu(c)
            y = Conv(l, second)
        }""",
        {"first": models.random(32, 3, 3, 3), "second": models.random(32, 32, 3, 3)},
    )
    (folder / "images").mkdir()
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(8, 20, 20, 3))):
        Image.fromarray(np.uint8(pixels)).save(folder / "images" / f"{i}.{('png', 'jpg')[i % 2]}")
    edit = {"op_name": "leaky", "param_target": "attributes", "param_name": "alpha", "values": 0.5}
    (folder / "edit.json").write_text(json.dumps({"format_version": 1, "operations": [edit]}))
    options = {
        "replace": folder / "edit.json",
        "quantize": "int8",
        "calibration": folder / "images",
    }

    call("cc", "-pthread", HERE / "threads.c", "-o", folder / "threads", *flags)
    words = [word for option in options.items() for word in option]
    call(folder / "threads", kerf.on_disk(model, folder), folder, *words)
    expected = kerf.convert(model, *(f"--{name}={value}" for name, value in options.items()))
    assert [path.read_bytes() for path in folder.glob("*.tflite")] == [expected] * 6


def test_separate_conversions_run_on_separate_threads(libdir, tmp_path):
    flags = pkg_config(libdir, "--cflags", "--libs")
    assert_threads_agree_with_the_command(tmp_path, *flags, f"-Wl,-rpath,{libdir}")


def test_a_program_may_link_an_openblas_of_its_own(libdir, tmp_path):
    cache = (BUILD / "CMakeCache.txt").read_text()
    (own,) = re.findall(r"^KERF_OPENBLAS_LIBRARY:\w+=(.*)", cache, re.M)
    flags = ["-static", "-u", "cblas_sgemm", *pkg_config(libdir, "--cflags", "--libs", "--static")]
    assert_threads_agree_with_the_command(tmp_path, *flags, own, "-lm")
    assert " T cblas_sgemm" in call("nm", tmp_path / "threads")


@pytest.mark.slow
def test_thread_sanitizer_finds_no_race(tmp_path):
    build, sanitize = tmp_path / "build", "-fsanitize=thread"
    call("cmake", "-S", kerf.ROOT, "-B", build, "-DCMAKE_BUILD_TYPE=Debug", CFLAGS=sanitize)
    call("cmake", "--build", build, "--target", "kerf_shared", "--parallel", os.cpu_count())
    flags = [sanitize, "-I", kerf.ROOT / "include", "-L", build, "-lkerf", f"-Wl,-rpath,{build}"]
    assert_threads_agree_with_the_command(tmp_path, *flags)
