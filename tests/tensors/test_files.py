import struct

import ml_dtypes
import numpy as np
import onnx
import pytest
from PIL import Image

import workbench as wb

NCHW = np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)
NHWC_MEMORY = [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]  # as Arm Compute Library's loader leaves it


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(array, name="x.npy"):
    with open(name, "wb") as file:  # noqa: PTH123
        np.save(file, array)
    return name


def written(data, name):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(data)
    return name


def memory(array):
    return np.frombuffer(array.data, array.dtype).tolist()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("stored", ["<f4", ">f4"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_nchw_is_loaded_into_nhwc(order, stored, dtype):
    x = wb.read_tensor(saved(NCHW.astype(stored, order)), (1, 2, 2, 3), dtype, layout="NHWC", file_layout="NCHW")
    assert (x.dtype, x.flags.writeable) == (np.dtype(dtype), True)
    assert memory(x) == NHWC_MEMORY


def test_nhwc_is_loaded_into_nchw_and_outer_axes_stay():
    nhwc = np.float32(NHWC_MEMORY).reshape(1, 2, 2, 3)
    assert memory(wb.read_tensor(saved(nhwc), layout="NCHW", file_layout="NHWC")) == list(range(12))
    assert wb.read_tensor(saved(np.zeros((5, 4, 3, 2))), layout="NHWC", file_layout="NCHW").shape == (5, 3, 2, 4)
    assert wb.read_tensor(saved(np.zeros((3, 2))), layout="NHWC", file_layout="NCHW").shape == (3, 2)


def test_a_padded_destination_keeps_its_padding():
    padded = np.full((1, 4, 5, 3), -1, np.float16)
    out = padded[:, 1:3, 1:5:2]
    assert wb.read_tensor(saved(NCHW), out=out, layout="NHWC", file_layout="NCHW") is out
    assert out.ravel().tolist() == NHWC_MEMORY
    assert np.count_nonzero(padded == -1) == 60 - 12


def test_float32_is_rounded_to_the_nearest_float16():
    step = 2.0**-10
    x = wb.read_tensor(saved(np.float32([1 + 0.4 * step, 1 + 0.6 * step, 1 + 1.5 * step])), dtype="float16")
    assert x.tolist() == [1, 1 + step, 1 + 2 * step]


@pytest.mark.parametrize(
    ("stored", "wanted", "result"),
    [
        ((1, 1, 3, 4), (3, 4), (3, 4)),
        ((3, 4), (1, 1, 3, 4), (1, 1, 3, 4)),
        ((1, 5, 4), (None, 4), (5, 4)),
        ((1,), (), ()),
    ],
)
def test_leading_ones_come_and_go(stored, wanted, result):
    assert wb.read_tensor(saved(np.zeros(stored)), wanted).shape == result


@pytest.mark.parametrize(
    ("stored", "shape", "dtype", "message"),
    [
        (np.zeros((3, 4, 1), "f4"), (3, 4), None, r"holds float32\[3,4,1\], but float32\[3,4\] is needed"),
        (np.zeros((4, 3), "f4"), (3, 4), None, r"holds float32\[4,3\], but float32\[3,4\]"),
        (np.zeros(3, "f8"), None, "float32", r"holds float64\[3\], but float32\[3\]"),
        (np.zeros(3, "f2"), None, "float32", r"holds float16\[3\], but float32\[3\]"),
        (np.zeros(3, "u1"), None, "float32", r"holds uint8\[3\], but float32\[3\]"),
        (NCHW, (1, 2, 2, 3), None, "channels seem to be on another axis"),
        (NCHW, None, "flaot", "'flaot' is not a dtype"),
        (NCHW, (-1, 3), None, "a shape is whole numbers"),
    ],
)
def test_a_mismatch_gives_both_values(stored, shape, dtype, message):
    with pytest.raises(wb.InputError, match=message):
        wb.read_tensor(saved(stored), shape, dtype)


def test_a_refused_file_leaves_the_destination_alone():
    out = np.ones((2, 6), np.float32)
    with pytest.raises(wb.InputError, match=r"float32\[1,3,2,2\], but float32\[2,6\]"):
        wb.read_tensor(saved(NCHW), out=out)
    assert out.all()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the pickle was loaded",)


def test_a_pickle_is_never_loaded():
    with pytest.raises(wb.InputError, match="pickled"):
        wb.read_tensor(saved(np.array([Trap()])))


@pytest.mark.parametrize("name", ["x.npy", "x.pb", "x.ppm", "x.pgm"])
def test_a_file_cut_anywhere_is_refused(name, tmp_path):
    wb.write_tensor(name, np.arange(6, dtype=np.uint8).reshape(2, 3))
    data = (tmp_path / name).read_bytes()
    for length in range(len(data)):
        with pytest.raises(wb.InputError, match=f"cannot read '{name}'"):
            wb.read_tensor(written(data[:length], name))


def test_a_short_npy_gives_both_lengths_even_for_float16(tmp_path):
    data = (tmp_path / saved(NCHW)).read_bytes()
    with pytest.raises(wb.InputError, match=r"has 24 bytes of data, but float32\[1,3,2,2\] takes 48"):
        wb.read_tensor(written(data[:-24], "x.npy"), dtype="float16")


def test_npy_is_known_by_its_content():
    assert wb.read_tensor(saved(NCHW, "input.bin")).tolist() == NCHW.tolist()


def test_raw_data():
    name = written(struct.pack("<12f", *range(12)), "x.dat")
    assert wb.read_tensor(name, (None, 4), "float32").tolist() == NCHW.reshape(3, 4).tolist()
    assert memory(wb.read_tensor(name, (1, 2, 2, 3), "float32", layout="NHWC", file_layout="NCHW")) == NHWC_MEMORY
    assert memory(wb.read_tensor(written(b"\1\2", "y.bin"), [1], ">u2")) == [258]
    for shape, message in [((11,), "48 bytes .* takes 44"), ((13,), "takes 52"), ((None, 5), "a multiple of 20")]:
        with pytest.raises(wb.InputError, match=message):
            wb.read_tensor(name, shape, "float32")
    with pytest.raises(wb.InputError, match="needs a shape and a dtype"):
        wb.read_tensor(name)
    with pytest.raises(wb.InputError, match=r"'absent.npy': No such file"):
        wb.read_tensor("absent.npy")


@pytest.mark.parametrize(
    ("data", "dtype", "samples"),
    [
        (b"P6 # a comment\n2\t1\n# another\n255\n\n #\1\2\3", "uint8", [[[10, 32, 35], [1, 2, 3]]]),
        (b"P5\n2 1\n15\n\1\17", "uint8", [[1, 15]]),
        (b"P5\n2 1\n65535\n\1\2\377\0", "uint16", [[258, 65280]]),
        (b"P6\n1 1\n1023\n\1\2\0\3\3\377", "uint16", [[[258, 3, 1023]]]),
        (b"P2\r\n2 2\r\n1000\r\n1 2\r\n3 1000\r\n", "uint16", [[1, 2], [3, 1000]]),
        (b"P3 1 1 255 7 8 9", "uint8", [[[7, 8, 9]]]),
    ],
)
def test_pictures_give_their_samples_unscaled(data, dtype, samples):
    x = wb.read_tensor(written(data, "x.PPM"))
    assert (x.dtype, x.tolist()) == (dtype, samples)


def test_pictures_fill_a_model_input():
    Image.fromarray(np.uint8(NHWC_MEMORY).reshape(2, 2, 3)).save("x.ppm")
    assert wb.read_tensor("x.ppm", (1, 3, 2, 2), "float32", layout="NCHW").tolist() == NCHW.tolist()
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save("x.pgm")
    for layout, shape in [("NCHW", (1, 1, 2, 3)), ("NHWC", (1, 2, 3, 1)), (None, (1, 2, 3))]:
        assert memory(wb.read_tensor("x.pgm", shape, "float16", layout=layout)) == [1, 2, 3, 4, 5, 6]


def test_pictures_are_written_for_pillow():
    wb.write_tensor("x.ppm", NCHW.astype(np.uint8), layout="NCHW")
    grey = np.uint8([[1, 9, 2, 9], [3, 9, 4, 9]])[:, ::2]
    wb.write_tensor("grey.ppm", grey)
    wb.write_tensor("deep.pgm", grey[None, None] * np.uint16(1000), layout="NCHW")
    for name, samples in [
        ("x.ppm", NHWC_MEMORY),
        ("grey.ppm", sorted([1, 2, 3, 4] * 3)),
        ("deep.pgm", [1e3, 2e3, 3e3, 4e3]),
    ]:
        with Image.open(name) as image:
            assert (image.size, np.asarray(image).ravel().tolist()) == ((2, 2), samples)


def test_onnx_tensors():
    onnx.save_tensor(onnx.helper.make_tensor("x", onnx.TensorProto.INT64, [2], [5, 2**60 + 1]), "x.pb")
    assert wb.read_tensor("x.pb").tolist() == [5, 2**60 + 1]
    wb.write_tensor("y.pb", NCHW.astype(">f4"), layout="NCHW", file_layout="NHWC")
    tensor = onnx.load_tensor("y.pb")
    assert (tensor.dims, tensor.raw_data) == ([1, 2, 2, 3], struct.pack("<12f", *NHWC_MEMORY))
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "empty", [], [])), "model.pb")
    with pytest.raises(wb.InputError, match="not an ONNX tensor"):
        wb.read_tensor("model.pb")


def test_fortran_order_is_written_without_transposing(tmp_path):
    wb.write_tensor("x.npy", [[1, 2, 3], [4, 5, 6]], fortran=True)
    assert np.load("x.npy").tolist() == [[1, 2, 3], [4, 5, 6]]
    assert (tmp_path / "x.npy").read_bytes().endswith(struct.pack("<6q", 1, 4, 2, 5, 3, 6))


@pytest.mark.parametrize("ending", ["npy", "pb", "bin"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_what_is_written_is_read_again(ending, dtype, shape):
    x = wb.random_tensor(shape, dtype)
    wb.write_tensor(f"x.{ending}", x)
    assert wb.count_mismatches(wb.read_tensor(f"x.{ending}", shape, dtype), x) == 0


def test_npy_cannot_name_bfloat16():
    wb.write_tensor("x.npy", np.ones(2, ml_dtypes.bfloat16))
    with pytest.raises(wb.InputError, match="dtype='bfloat16'"):
        wb.read_tensor("x.npy")


@pytest.mark.parametrize(
    ("name", "array", "options", "message"),
    [
        ("x.png", NCHW, {}, "end the name with one of .npy"),
        ("x.ppm", NCHW, {"layout": "NCHW"}, "holds uint8, not float32"),
        ("x.ppm", np.zeros((2, 4, 4, 3), "u1"), {}, r"one picture .* not uint8\[2,4,4,3\]"),
        ("x.pgm", np.zeros((4, 4, 3), "u1"), {}, "one picture of H x W, not"),
        ("x.npy", np.array([None]), {}, "Python objects"),
        ("x.bin", NCHW, {"fortran": True}, "only .npy"),
        ("x.npy", NCHW, {"file_layout": "NHWC"}, "give layout= too"),
        ("x.npy", NCHW, {"layout": "CHWN"}, "not 'CHWN'"),
    ],
)
def test_a_refused_write_changes_no_file(tmp_path, name, array, options, message):
    with pytest.raises(wb.InputError, match=message):
        wb.write_tensor(written(b"before", name), array, **options)
    assert (tmp_path / name).read_bytes() == b"before"
