import io

import numpy as np
import pytest
from PIL import Image

import workbench as wb

COLOURS = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[0, 0, 0], [255, 255, 255], [255, 255, 0]]], np.uint8)
GREYS = np.array([[0, 1, 100], [128, 254, 255]], np.uint8)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def assert_reads_as(source, expected):
    expected = np.broadcast_to(np.atleast_3d(expected), (*np.shape(expected)[:2], 3)).astype(np.uint8)
    np.testing.assert_array_equal(wb.read_image(source), expected, strict=True)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", "RGB"), ("PNG", "P"), ("PNG", "RGBA"), ("WEBP", "RGB"), ("TIFF", "CMYK"), ("BMP", "RGB"), ("GIF", "P")],
)
def test_files_and_modes_give_the_same_pixels(tmp_path, kind, mode):
    path = tmp_path / "naïve 图.JPG"  # the content decides, not the name
    path.write_bytes(saved(Image.fromarray(COLOURS).convert(mode), kind, lossless=True))
    with path.open("rb") as file, Image.open(path) as opened:
        for source in (path, str(path), path.read_bytes(), file, opened):
            assert_reads_as(source, COLOURS)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, COLOURS[:, ::-1]), (3, np.rot90(COLOURS, 2)), (6, np.rot90(COLOURS)), (8, np.rot90(COLOURS, -1))],
)
def test_exif_orientation_is_applied(kind, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_reads_as(saved(Image.fromarray(stored), kind, exif=exif, lossless=True), COLOURS)


def test_a_cmyk_jpeg_keeps_its_colour():
    red = Image.new("CMYK", (8, 8), (0, 255, 255, 0))
    np.testing.assert_allclose(wb.read_image(saved(red, "JPEG"))[4, 4], (255, 0, 0), atol=2)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bit_grey_is_scaled(kind):
    assert_reads_as(saved(Image.fromarray(GREYS.astype(np.uint16) * 257), kind), GREYS)


def test_ppm_with_comments_and_deep_samples():
    assert_reads_as(b"P6\n# made by hand\n3 2 # size\n255\n" + COLOURS.tobytes(), COLOURS)
    assert_reads_as(b"P5\n2 1\n1000\n" + np.array([200, 1000], ">u2").tobytes(), [[51, 255]])


def test_transparent_pixels_are_laid_over_white():
    assert_reads_as(
        np.array([[[9, 9, 9, 0], [0, 0, 0, 51], [1, 2, 3, 255]]], np.uint8), [[[255] * 3, [204] * 3, [1, 2, 3]]]
    )
    palette = Image.fromarray(np.array([[0, 1]], np.uint8))
    palette.putpalette([10, 20, 30, 40, 50, 60])
    assert_reads_as(saved(palette, "PNG", transparency=0), [[[255] * 3, [40, 50, 60]]])


@pytest.mark.parametrize(
    "array",
    [
        GREYS,
        GREYS[..., None],
        GREYS / 255,
        GREYS.astype(">f4"),
        GREYS.astype(int),
        (GREYS * np.uint16(257)).astype(">u2"),
        np.asfortranarray(GREYS),
        GREYS.repeat(2, 1)[:, ::2],
    ],
)
def test_arrays_of_any_type_and_order(array):
    assert_reads_as(array, GREYS)


def test_the_result_is_the_callers_own():
    result = wb.read_image(COLOURS)
    assert result.flags.writeable
    assert not np.shares_memory(result, COLOURS)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no such.jpg", "'no such.jpg': No such file"),
        (b"", "empty"),
        (b"a caption", "not a picture"),
        (b"<html>Not found</html>", "saved web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC photo; export it as JPEG"),
        (saved(Image.effect_noise((64, 64), 50), "PNG")[:900], "cut short"),
        (saved(Image.new("L", (2, 2)), "EPS"), "PostScript"),
        (b"P5 50000 50000 255 ", "too many pixels"),
        (np.zeros((3, 8, 8)), r"transpose\(1, 2, 0\)"),
        (np.zeros((1, 3, 8, 8)), "not one picture"),
        (np.zeros((0, 8)), "not one picture"),
        (np.array([[-1.0, 1.0]]), "from -1 to 1"),
        (np.array([[0.1, 1.2]]), "from 0.1 to 1.2"),
        (np.array([[np.nan, 1]]), "from nan"),
        (7, "not int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_name_their_cause(source, message):
    with pytest.raises(wb.InputError, match=message):
        wb.read_image(source)
