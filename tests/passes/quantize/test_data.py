"""The quantization flags, and the forms that calibration data may take.

The data shows in a converted file through its ranges, so equal data must give equal bytes.
"""

import contextlib
import itertools
import os
import pty
import re
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import kerf, models

DATA = models.random(6, 3, 8, 12).astype(np.float16).astype(np.float32)
PIXELS = np.random.default_rng(0).integers(256, size=(4, 8, 12, 4), dtype=np.uint8)
MEAN, SCALE = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


def dense(*shape):
    """A model whose ranges depend on where each element of an item lies."""
    size = int(np.prod(shape[1:]))
    return models.build(
        f"(float[{','.join(map(str, shape))}] x) => (y) {{ f = Reshape(x, s) y = MatMul(f, w) }}",
        {"s": [-1, size], "w": models.random(size, 4)},
    )


def convolution(shape="1,3,H,W"):
    return models.build(
        f"(float[{shape}] x) => (y) {{ y = Conv(x, w) }}", {"w": models.random(4, 3, 3, 3)}
    )


def embedding(shape="1,T"):
    return models.build(
        f"(int32[{shape}] ids, bool[{shape}] mask) => (y) {{ e = Gather(table, ids)"
        "  m = Cast<to=1>(mask) u = Unsqueeze(m, last) p = Mul(e, u) y = MatMul(p, w) }",
        {"table": models.random(10, 8), "w": models.random(8, 4), "last": [2]},
    )


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, content):
    """Writes an array, an image or bytes, and returns the path."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        elif isinstance(content, Image.Image):
            content.save(file)
        else:
            np.save(file, content)
    return path


def folder(name, items, extension="npy"):
    for index, item in enumerate(items):
        save(f"{name}/{index:05}.{extension}", item)
    return name


def pictures(pixels):
    return folder("pictures", map(Image.fromarray, pixels), "png")


def command(model, data, *flags):
    sources = [data] if isinstance(data, str) else data
    calibration = [f"--calibration={source}" for source in sources]
    model = kerf.on_disk(model, ".")
    return ["convert", model, "-o", "out.tflite", "--quantize", "int8", *calibration, *flags]


def convert(model, data, *flags, notice=None):
    """The file's bytes. The data is a path, or a list of NAME=PATH."""
    result = kerf.run(*command(model, data, *flags))
    assert result.returncode == 0, result.stderr
    assert notice is None or notice in result.stderr
    return Path("out.tflite").read_bytes()


def expected(model, array, *flags):
    return convert(model, save("expected.npy", np.ascontiguousarray(array, np.float32)), *flags)


def refusal(model, data, *flags, status=1):
    result = kerf.run(*command(model, data, *flags))
    assert result.returncode == status, result.stderr
    assert not Path("out.tflite").exists()
    return result.stderr


def channels_first(pixels):
    return np.moveaxis(pixels, -1, 1)


# ---- Flags ----


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--quantize int8", "int8 needs data"),
        ("--quantize int16x8", "int16x8 needs data"),
        ("--quantize int3", "must be fp16, dynamic, int4, int8 or int16x8"),
        ("--quantize dynamic --io-type int8", "--io-type needs ranges"),
        ("--io-type int32", "must be float32, int8, uint8 or int16"),
        ("--quantize fp16 --integer-only", "--integer-only needs integer activations"),
        ("--quantize fp16 --min-snr 30 --calibration d", "--min-snr chooses among"),
        ("--min-snr loud", "positive number of decibels"),
        ("--min-snr -3", "positive number of decibels"),
        ("--calibration d", "--calibration has no use without --quantize"),
        ("--keep-float y", "--keep-float has no use without --quantize"),
        ("--quantize fp16 --per-tensor", "scales of int8 weights"),
        ("--quantize int8 --calibration d --integer-only --keep-float y", "forbids"),
        ("--quantize dynamic --calibration-mean 1", "apply to calibration data"),
        ("--calibration=", "the value is empty"),
        ("--calibration-scale 1,0,1", "cannot be 0"),
        ("--calibration-scale 1/255", "must be a number"),
        ("--calibration-mean 1.5.2", "must be a number"),
        ("--calibration-mean 1,,2", "must be a number"),
        ("--calibration-mean nan", "must be a number"),
        ("--calibration-mean 1,2,3,4,5", "more numbers than"),
    ],
)
@pytest.mark.parametrize("verb", [["convert", "-o", "out.tflite"], ["inspect"]], ids=lambda v: v[0])
def test_wrong_flags(verb, flags, message):
    result = kerf.run(*verb, kerf.on_disk(dense(1, 4), "."), *flags.split())
    assert result.returncode == 2
    assert message in result.stderr


def test_the_report_lies_between_the_interface_and_the_summary():
    lines = kerf.output(*command(dense(1, 3, 8, 12), save("d.npy", DATA))).splitlines()
    assert [line.split()[0] for line in (*lines[:2], lines[-1])] == ["input", "output", "wrote"]
    assert any("dB" in line for line in lines[2:-1])
    inspected = kerf.output("inspect", "model.onnx", "--quantize=int8", "--calibration=d.npy")
    assert "\n".join(lines[2:-1]) in inspected


def test_data_only_measures_float16():
    model, flags = dense(1, 3, 8, 12), ["--quantize", "fp16"]
    assert "dB" in kerf.output(*command(model, save("d.npy", DATA), *flags))
    assert Path("out.tflite").read_bytes() == kerf.convert(model, *flags)


def test_a_model_that_will_not_import_is_reported_before_its_data():
    model = models.build("(float[1,4] x) => (float[1,4] y) { y = Relu(x) }")
    model.graph.node[0].op_type = "Unheard"
    assert "Unheard" in refusal(model, "absent")


@pytest.mark.parametrize("source", ["d/00001.npy", "d"])
def test_the_output_may_not_replace_data(source):
    folder("d", DATA)
    Path("link.tflite").symlink_to("d/00001.npy")
    assert "part of the input" in refusal(dense(1, 3, 8, 12), source, "-o", "link.tflite", status=2)
    assert np.array_equal(np.load("d/00001.npy"), DATA[1])


# ---- Arrays ----


def littered():
    for index, item in enumerate(DATA):
        save(f"d/class{index // 2}/{index}.{'NPY' if index % 2 else 'npy'}", item)
    for name in ".DS_Store", "._0.npy", "Thumbs.db", ".cache/0.npy", "__MACOSX/0.npy", "labels.txt":
        save(f"d/{name}", b"litter")
    Path("d/class0/loop").symlink_to("..")
    return "d/"


FORMS = {
    "named": lambda: "x=" + save("d.npy", DATA),
    "stacked": lambda: save("d.npy", DATA[:, None]),
    "float16": lambda: save("d.npy", DATA.astype(np.float16)),
    "float64": lambda: save("d.npy", DATA.astype(np.float64)),
    "fortran": lambda: save("d.npy", np.asfortranarray(DATA)),
    "big-endian": lambda: save("d.npy", DATA.astype(">f4")),
    "all at once": lambda: save("d.npy", np.asfortranarray(DATA[:, None].astype(">f8"))),
    "items": lambda: folder("d", DATA),
    "values": lambda: folder("d", DATA[:, None]),
    "shards": lambda: folder("d", [DATA[:2, None], DATA[:0, None], DATA[2], DATA[3:, None]]),
    "littered": littered,
    "equals in a path": lambda: save("lr=0.1/d.npy", DATA),
    "equals in a named path": lambda: "x=" + save("x=1/d.npy", DATA),
}


@pytest.mark.parametrize("batch", [1, "N"])
@pytest.mark.parametrize("form", FORMS)
def test_equal_arrays_give_equal_files(form, batch):
    model = dense(batch, 3, 8, 12)
    assert convert(model, FORMS[form]()) == expected(model, DATA)


def test_the_file_shows_any_change_in_the_data():
    model = dense(1, 3, 8, 12)
    changes = [DATA, DATA[:-1], DATA[1:], DATA[:, ::-1], DATA[:, :, ::-1], DATA[..., ::-1]]
    assert len({expected(model, data) for data in changes}) == len(changes)


def test_a_fixed_batch_groups_items():
    model = dense(2, 3, 8, 12)
    batches = DATA.reshape(3, 2, 3, 8, 12)
    wanted = expected(model, batches)
    assert convert(model, save("d.npy", DATA)) == wanted
    assert convert(model, folder("batches", batches)) == wanted
    assert convert(model, folder("shards", [DATA[:3], DATA[3], DATA[4:]])) == wanted
    five = save("five.npy", DATA[:5])
    assert convert(model, five, notice="leaves 1 of the 5") == expected(model, batches[:2])


def test_channels_last_takes_data_in_the_sources_layout():
    flags = "--channels-last", "--verify-passes"
    turned = models.build(
        "(float[1,8,12,3] x) => (y) { t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w)"
        "  y = Transpose<perm=[0,2,3,1]>(c) }",
        {"w": models.random(4, 3, 3, 3)},
    )
    reports = [
        kerf.output(*command(convolution("1,3,8,12"), save("d.npy", DATA), *flags)),
        kerf.output(*command(turned, save("d.npy", np.moveaxis(DATA, 1, -1)))),
    ]
    ratios = [re.findall(r"[\d.]+ dB", report) for report in reports]
    assert ratios[0]
    assert ratios[0] == ratios[1]


def test_symbolic_sizes_may_differ_between_files():
    items = [DATA[0], 9 * DATA[1, :, :5, :7]]
    mixed = convert(convolution(), folder("d", items))
    assert mixed == convert(convolution(), folder("values", [item[None] for item in items]))
    assert mixed != convert(convolution(), folder("first", items[:1]))


def test_inputs_pair_up_and_take_any_type_that_fits():
    ids, mask = models.random(5, 7, dtype=np.int32), models.random(5, 7, dtype=bool)
    wanted = convert(embedding(), ["ids=" + save("i.npy", ids), "mask=" + save("m.npy", mask)])
    for dtype in np.int64, np.uint8, np.float32:
        data = ["mask=" + folder("m", mask.astype(dtype)), "ids=" + folder("i", ids.astype(dtype))]
        assert convert(embedding(), data) == wanted


def test_names_may_contain_equals_signs():
    model = models.build(
        '(float[1,4] a, float[1,4] "a=b") => (y) { p = MatMul(a, w) y = Sub(p, "a=b") }',
        {"w": models.random(4, 4)},
    )
    first, second = models.random(3, 4), 5 * models.random(3, 4, seed=1)
    wanted = convert(model, ["a=" + save("1.npy", first), "a=b=" + save("2.npy", second)])
    assert convert(model, ["a=b=" + save("c=d", second), "a=./" + save("b=c", first)]) == wanted


def test_bytes_for_a_float_input():
    model, pixels = dense(1, 3, 8, 12), channels_first(PIXELS[..., :3])
    data = save("d.npy", pixels)
    assert convert(model, data, notice="uint8 values as they are") == expected(model, pixels)
    flags = "--calibration-mean=1,20,300", "--calibration-scale=2"
    centred = pixels - np.reshape([1, 20, 300], (3, 1, 1))
    assert convert(model, data, *flags) == expected(model, centred / 2)


def spoiled(value, dtype=np.float32):
    data = DATA.astype(dtype)
    data[4, 1, 2, 3] = value
    return data


def archive(path):
    np.savez(save(path, b""), x=DATA)
    return path


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: save("d", DATA[..., :9]), r'd is \[6,3,8,9\], but the input "x" is \[1,3,8,12\]'),
        (lambda: save("d", DATA.reshape(6, -1)), r"\[6,288\], but .* \[1,3,8,12\]"),
        (lambda: save("d", np.moveaxis(DATA, 1, -1)), r"\[6,8,12,3\].*\[1,3,8,12\]\n.*last \(NHWC"),
        (lambda: folder("d", np.moveaxis(DATA, 1, -1)), r"NHWC.*moveaxis\(data, -1, 0\)"),
        (lambda: folder("d", [DATA[0], DATA[1, :2]]), r"d/00001.npy is \[2,8,12\]"),
        (lambda: save("d", spoiled(np.nan)), "sample 4 of d holds NaN"),
        (lambda: folder("d", spoiled(-np.inf)), "d/00004.npy holds an infinity"),
        (lambda: save("d", spoiled(1e300, np.float64)), r"sample 4 of d gives 1e\+300.*float32"),
        (lambda: save("d", DATA[:0]), "d holds no samples"),
        (lambda: save("d", np.array([])), "holds no samples"),
        (lambda: save("d.npy", b""), "not an .npy file"),
        (lambda: "absent", "cannot read absent: No such file"),
        (lambda: archive("d.npz"), r"\.npz.*\n.*numpy.save"),
        (lambda: archive("d/0.npz")[0], r"\.npz.*\n.*numpy.save"),
        (lambda: save("d/.hidden.npy", DATA)[0], "holds no .npy, JPEG or PNG files"),
        (lambda: folder("d", [b"BM"], "bmp"), "only others such as d/00000.bmp"),
        (lambda: folder(pictures(PIXELS), DATA), "both arrays and images"),
        (lambda: folder("d", [b"<html>"], "jpg"), "d/00000.jpg: it is neither a JPEG nor a PNG"),
        (lambda: folder("d", [b""], "png"), "d/00000.png: it is empty"),
    ],
)
def test_bad_data(make, message):
    assert re.search(message, refusal(dense(1, 3, 8, 12), make()))


def test_items_that_make_no_batch():
    assert "a batch of 8, but d has data for only 6" in refusal(dense(8, 3, 8, 12), save("d", DATA))
    uneven = folder("uneven", [DATA[0], DATA[1, :, :5]])
    assert "cannot share a batch" in refusal(convolution("2,3,H,W"), uneven)


@pytest.mark.parametrize(
    ("ids", "mask", "message"),
    [
        ([[1, 2]] * 3, [[1, 1]] * 2, '3 for "ids" and 2 for "mask"'),
        ([[1, 2]], [[1, 1, 1]], "i is [1,2] and m is [1,3]"),
        ([[1, 2], [1, 2.5]], [[1, 1]] * 2, 'sample 1 of i gives 2.5, but the input "ids" is int32'),
        ([[1, 2**31]], [[1, 1]], "i gives 2147483648"),
        ([[1, 2]], [[1, 2]], 'm gives 2, but the input "mask" is bool'),
    ],
)
def test_bad_pairs(ids, mask, message):
    assert message in refusal(embedding(), ["ids=" + save("i", ids), "mask=" + save("m", mask)])


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (["d"], [], "the inputs are: ids, mask"),
        (["ids=d", "masks=d"], [], "masks=d names no input"),
        (["ids=d"], [], '"mask" has no calibration data'),
        (["ids=d", "ids=d"], [], "data twice"),
        (["ids="], [], "an empty path"),
        (["ids=d", "mask=d"], ["--calibration-mean=1"], "--calibration-mean names no input"),
        (["ids=d", "mask=d"], ["--calibration-scale=x=1"], "--calibration-scale x names no input"),
    ],
)
def test_bad_names(data, flags, message):
    save("d", [[1, 1]])
    assert message in refusal(embedding(), data, *flags, status=2)


# ---- Images ----


@pytest.mark.parametrize(
    ("extension", "mode", "options"),
    [
        *[("png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        ("PNG", "P", {"transparency": 3}),
        *[("jpg", mode, {}) for mode in ("L", "RGB", "CMYK")],
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("jpg", "RGB", {"format": "PNG"}),
    ],
)
@pytest.mark.parametrize("channels", ["RGB", "RGBA"])
def test_images_give_the_pixels_that_pillow_reads(extension, mode, options, channels):
    path = save(f"d/image.{extension}", b"")
    image = Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", (12, 8), PIXELS[0].tobytes())
    (image.convert("RGB") if mode == "P" else image).convert(mode).save(path, **options)
    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGBA"))[None, ..., : len(channels)]
    model = dense(1, 8, 12, len(channels))
    assert convert(model, "d", notice="pixels from 0 to 255") == expected(model, pixels)


def test_an_interlaced_file_whose_gamma_is_ignored():
    def chunk(kind, content):
        checksum = zlib.crc32(kind + content)
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)

    passes = "0088", "0488", "4084", "0244", "2042", "0122", "1021"  # top, left and the two steps
    parts = [PIXELS[0, y::dy, x::dx] for y, x, dy, dx in (map(int, each) for each in passes)]
    rows = b"".join(b"\0" + row.tobytes() for part in parts for row in part)
    content = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", 12, 8, 8, 6, 0, 0, 1))
    content += chunk(b"gAMA", struct.pack(">I", 100_000)) + chunk(b"IDAT", zlib.compress(rows))
    model = dense(1, 8, 12, 4)
    path = save("d.png", content + chunk(b"IEND", b""))
    assert convert(model, path) == expected(model, PIXELS[:1])


def test_sixteen_bits_are_scaled_to_eight():
    deep = PIXELS.view(np.uint16)[..., 0]
    model = dense(1, 1, 8, 12)
    assert convert(model, pictures(deep)) == expected(model, np.round(deep[:, None] / 257))


@pytest.mark.parametrize("shape", [(1, 1, 8, 12), (1, 8, 12, 1), ("N", 8, 12), (2, 8, 12)])
def test_colours_become_grey(shape):
    grey = (PIXELS[..., :3] @ [299, 587, 114] + 500) // 1000
    model = dense(*shape)
    assert convert(model, pictures(PIXELS)) == expected(model, grey.reshape(4, *shape[1:]))


@pytest.mark.parametrize("extension", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_upright(orientation, extension):
    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation % 2]
    Image.fromarray(PIXELS[0, ..., :3]).save(f"image.{extension}", exif=exif)
    with Image.open(f"image.{extension}") as image:
        pixels = np.asarray(ImageOps.exif_transpose(image))[None]
    model = dense(*pixels.shape)
    assert convert(model, f"image.{extension}") == expected(model, pixels)


@pytest.mark.parametrize(
    "spelling", ["{},{},{}", "x={},{},{}", "[{}, {}, {}]", "x=({}, {}, {},)", "[ {}  {} {} ]"]
)
@pytest.mark.parametrize("shape", [("N", 3, 8, 12), (2, 3, 8, 12), (3, 8, 12)])
def test_mean_and_scale(shape, spelling):
    flags = "--calibration-mean", spelling.format(*MEAN)
    flags += "--calibration-scale", spelling.format(*SCALE)
    model = dense(*shape)
    wanted = expected(model, channels_first((PIXELS[..., :3] - MEAN) / SCALE))
    assert convert(model, pictures(PIXELS), *flags) == wanted
    assert convert(model, save("d.npy", channels_first(PIXELS[..., :3])), *flags) == wanted


def test_numbers_meant_for_unit_pixels_get_a_notice():
    flags = "--calibration-mean=0.5", "--calibration-scale=0.25"
    model = dense(1, 8, 12, 4)
    converted = convert(model, pictures(PIXELS), *flags, notice="runs from -2 to 1018")
    assert converted == expected(model, (PIXELS - 0.5) * 4)


def resampling(size, wanted):
    """The matrix of a triangle filter, widened where it shrinks."""
    ratio = size / wanted
    distances = np.arange(size) + 0.5 - (np.arange(wanted)[:, None] + 0.5) * ratio
    weights = np.maximum(1 - abs(distances) / max(ratio, 1), 0)
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("height", "width"), [(2, 6), (16, 6), (8, 24)])
def test_images_are_resized_with_antialiasing(height, width):
    planes = resampling(8, height) @ channels_first(PIXELS[..., :3]) @ resampling(12, width).T
    model = dense(1, 3, height, width)
    assert convert(model, pictures(PIXELS)) == expected(model, planes)


def test_symbolic_sizes_stay_as_the_images_have_them():
    pixels = [PIXELS[0, ..., :3], PIXELS[1, :5, :7, :3]]
    arrays = folder("d", [np.moveaxis(item, -1, 0) for item in pixels])
    assert convert(convolution(), pictures(pixels)) == convert(convolution(), arrays)


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_images_that_are_cut_short(extension):
    path = Path(save(f"d/0.{extension}", Image.fromarray(PIXELS[0, ..., :3])))
    path.write_bytes(path.read_bytes()[:-40])
    assert f"cannot read {path}: it is not a sound" in refusal(dense(1, 3, 8, 12), "d")


def test_stray_bytes_in_a_jpeg_file_hide_no_loss():
    path, model = Path(save("d/0.jpg", Image.fromarray(PIXELS[0, ..., :3]))), dense(1, 3, 8, 12)
    wanted = convert(model, "d")
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"stray\xff\xdb", 1))
    assert convert(model, "d") == wanted
    Path("out.tflite").unlink()
    path.write_bytes(path.read_bytes()[:-40])
    assert "it is not a sound JPEG file (Premature end" in refusal(model, "d")


@pytest.mark.parametrize(
    ("shape", "flags", "message"),
    [
        ((1, 3, 8, 4), [], "both axis 1 and axis 3"),
        ((1, 2, 8, 8), [], "neither axis 1 nor axis 3"),
        ((1, 64), [], "not the shape of an image"),
        ((1, 3, 8, 8), ["--calibration-mean=127,5"], "has 2 numbers"),
    ],
)
def test_inputs_that_images_do_not_fit(shape, flags, message):
    assert message in refusal(dense(*shape), pictures(PIXELS), *flags, status=2)


# ---- Memory, cores and progress ----


def peak_megabytes(model, data):
    timed = ["/usr/bin/time", "-f", "%M", kerf.PROGRAM, *command(model, data)]
    environment = os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"}  # for a sanitized kerf
    result = subprocess.run(timed, capture_output=True, text=True, check=True, env=environment)
    return int(result.stderr.split()[-1]) / 1024


@pytest.mark.parametrize("form", ["array", "fortran", "arrays", "images"])
def test_memory_does_not_grow_with_the_samples(form):
    item = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)
    model, peaks = dense(1, 128, 128, 3), []
    for count in 32, 192:  # 63 MB more as float64, and 31 MB as float32
        data = np.broadcast_to(item.astype(np.float64), (count, *item.shape))
        if form == "images":
            source = folder("d", itertools.repeat(Image.fromarray(item), count), "jpg")
        elif form == "arrays":
            source = folder("d", data)
        else:
            source = save("d.npy", np.array(data, order="F" if form == "fortran" else "C"))
        peaks.append(peak_megabytes(model, source))
    assert peaks[1] < peaks[0] + 15


def test_one_core_gives_the_same_bytes():
    model, data = convolution(), save("d.npy", models.random(40, 3, 16, 16))
    wanted = convert(model, data)
    core = str(min(os.sched_getaffinity(0)))
    subprocess.run(["taskset", "-c", core, kerf.PROGRAM, *command(model, data)], check=True)
    assert Path("out.tflite").read_bytes() == wanted


def test_a_bar_shows_only_on_a_terminal():
    arguments = command(dense(1, 3, 8, 12), save("d.npy", DATA))
    assert kerf.run(*arguments).stderr == ""

    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([kerf.PROGRAM, *arguments], stdout=theirs, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux tells that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    *_, bar, blanks, report = shown.decode().replace("\r\n", "\n").split("\r")
    assert re.search(r"\[#+\] (\d+)/\1", bar)
    assert blanks == " " * len(bar)
    assert report.startswith("input")
