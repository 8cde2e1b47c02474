"""Outputs named .h or .c, through a C and a C++ compiler."""

import subprocess

import pytest

from support import kerf, models, tflite
from support.installs import DIGITS

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
LANGUAGES = {"c": ["cc", "-xc", "-std=c11"], "c++": ["c++", "-xc++", "-std=c++11"]}
RELU = models.build("(float[4] x) => (y) { y = Relu(x) }")

DUMP = """
#include <stdint.h>
#include <stdio.h>
int main(void)
{
    fwrite(NAME_tflite, 1, NAME_tflite_len, stdout);
    return (uintptr_t)NAME_tflite % 16 != 0;
}
"""


def convert(model, path, *flags):
    kerf.output("convert", kerf.on_disk(model, path.parent), "-o", path, *flags)
    return path


def compile_and_run(folder, language, text, *objects):
    (folder / "main.txt").write_text(text)
    sources = [folder / "main.txt", *(["-xnone", *objects] if objects else [])]
    subprocess.run([*LANGUAGES[language], *STRICT, *sources, "-o", folder / "main"], check=True)
    return subprocess.check_output(folder / "main")


def bytes_of_header(header, prefix, language="c"):
    text = f'#include "{header}"\n' * 2 + DUMP.replace("NAME", prefix)
    return compile_and_run(header.parent, language, text)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_header_holds_the_file_for_micro(tmp_path, language):
    header = convert(DIGITS, tmp_path / "digits.h", "--dim=batch=1")
    expected = kerf.convert(DIGITS, "--dim=batch=1", "--profile=micro")
    assert bytes_of_header(header, "digits", language) == expected


@pytest.mark.parametrize(("name", "language"), [("relu.c", "c"), ("relu.cc", "c++")])
def test_a_source_file_exports_its_array(tmp_path, name, language):
    source, compiled = convert(RELU, tmp_path / name), tmp_path / "relu.o"
    subprocess.run([*LANGUAGES[language], *STRICT, "-c", source, "-o", compiled], check=True)
    text = "extern const unsigned char relu_tflite[];\nextern const unsigned relu_tflite_len;\n"
    found = compile_and_run(tmp_path, "c", text + DUMP.replace("NAME", "relu"), compiled)
    assert found == kerf.convert(RELU, "--profile=micro")


def test_the_macro_registers_each_operator_once(tmp_path):
    header = convert(DIGITS, tmp_path / "digits.h", "--dim=batch=1")
    methods = {
        "CONV_2D": "AddConv2D",
        "FULLY_CONNECTED": "AddFullyConnected",
        "MAX_POOL_2D": "AddMaxPool2D",
        "RESHAPE": "AddReshape",
        "SOFTMAX": "AddSoftmax",
    }
    members = "".join(f'void {method}() {{ puts("{op}"); }}' for op, method in methods.items())
    text = f"""#include "{header}"
        #include <stdio.h>
        struct Resolver {{ {members} }} resolver;
        int main() {{ DIGITS_ADD_OPS(resolver); printf("%d", DIGITS_OP_COUNT); }}"""
    *added, count = compile_and_run(tmp_path, "c++", text).decode().split()
    ops = tflite.describe(kerf.convert(DIGITS, "--dim=batch=1", "--profile=micro")).ops
    assert (sorted(added), int(count)) == (sorted(ops), len(ops))


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("my model-v1.2.H", "my_model_v1_2"),
        ("3d.h", "model_3d"),
        ("__int.h", "int"),
        ("模型.h", "model"),
        (".h", "model"),
    ],
)
def test_any_file_name_gives_an_identifier(tmp_path, name, prefix):
    header = convert(RELU, tmp_path / name)
    assert bytes_of_header(header, prefix) == kerf.convert(RELU, "--profile=micro")


def test_names_from_the_model_stay_in_their_comment(tmp_path):
    model = models.build("(float[4] x) => (y) { y = Relu(x) }")
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = '*/ #error /* "é'
    graph.output[0].name = graph.node[0].output[0] = "*??/\n/ *\\\n/ \u202e"
    header = convert(model, tmp_path / "odd.h")
    assert header.read_bytes().isascii()
    assert bytes_of_header(header, "odd") == kerf.convert(model, "--profile=micro")


def test_another_profile_is_refused(tmp_path):
    source = kerf.on_disk(RELU, tmp_path)
    result = kerf.run("convert", source, "-o", tmp_path / "m.h", "--profile=cpu")
    assert result.returncode == 2
    assert "--profile micro" in result.stderr
    assert not (tmp_path / "m.h").exists()
