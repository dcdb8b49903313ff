import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, features

import workbench as wb
from workbench.vision.images import exif_orientation, open_image, picture_endings, upright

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
        (".", "it is a folder; pipeline.stream"),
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


def tags(*entries):
    """A little-endian TIFF header and its directory. An entry is a tag, a type, a count and up to four bytes."""
    packed = [struct.pack("<HHI4s", *entry) for entry in sorted(entries)]
    return b"II*\0" + struct.pack("<IH", 8, len(packed)) + b"".join(packed) + bytes(4)


def short(tag, value):
    return (tag, 3, 1, struct.pack("<H", value))


def tiff(data, height, width, bits, *more, channels=1, deflate=False):
    """Written from the TIFF 6.0 specification, since Pillow writes neither 12 bits nor 16-bit colour."""
    data = zlib.compress(data) if deflate else data
    fields = {256: width, 257: height, 258: bits, 259: 8 if deflate else 1, 262: 2 if channels == 3 else 1}
    fields |= {273: 512, 277: channels, 278: height, 279: len(data)}
    return tags(*(short(*field) for field in fields.items()), *more).ljust(512, b"\0") + data


def colour_png(samples):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], 16, 2 if samples.shape[2] == 3 else 6, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def widened(samples, bits):
    return np.rint(samples * ((2**bits - 1) / 255)).astype("<u2")


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_cameras_samples_in_sixteen_bits_fill_the_range(bits):
    grey = widened(GREYS, bits)
    for source in (grey, saved(Image.fromarray(grey), "PNG"), saved(Image.fromarray(grey), "TIFF")):
        assert_reads_as(source, GREYS)
    assert_reads_as(Image.fromarray(grey.astype(np.int32)), GREYS)  # mode I

    expected = np.dstack([GREYS, GREYS[::-1], GREYS[:, ::-1]])
    colour = widened(expected, bits)
    assert_reads_as(colour, expected)
    assert_reads_as(colour_png(colour), expected)
    assert_reads_as(colour_png(np.dstack([colour, np.full((2, 3), 65535)])), expected)
    for deflate in (False, True):
        assert_reads_as(tiff(colour.tobytes(), 2, 3, 16, channels=3, deflate=deflate), expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (tiff(bytes.fromhex("0100f1"), 1, 2, 12), [1, 15]),  # 16 and 241 of 4095
        (tiff(struct.pack("<2H", 16, 241), 1, 2, 16, short(281, 4095)), [1, 15]),
        (b"P5 2 1 4095 " + struct.pack(">2H", 16, 241), [1, 15]),
        (tiff(struct.pack("<2H", 257, 3855), 1, 2, 16), [1, 15]),
        (saved(Image.fromarray(np.uint16([[250, 3850]])), "PNG", icc_profile=b"a profile"), [1, 15]),
    ],
    ids=["12 bits a sample", "MaxSampleValue", "PGM", "widened bytes", "colour profile"],
)
def test_a_dark_picture_stays_dark_if_its_file_shows_the_depth(source, expected):
    assert_reads_as(source, [expected])


@pytest.mark.filterwarnings("ignore:.*EXIF", "ignore:Truncated", "ignore:Metadata")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("exif", "shape"),
    [
        (tags(short(274, 6), (282, 2, 3, b"72\0")), (16, 8, 3)),  # a resolution as text
        (tags(short(274, 6), (34665, 2, 2, b"x\0")), (16, 8, 3)),  # a pointer as text
        (tags(short(274, 6), (34853, 4, 1, b"\xff" * 4)), (16, 8, 3)),  # a pointer to nowhere
        (tags(short(274, 0)), (8, 16, 3)),
        (tags((274, 2, 4, b"top\0")), (8, 16, 3)),
        (tags(short(274, 6))[:12], (8, 16, 3)),
        (b"not EXIF at all", (8, 16, 3)),
    ],
    ids=lambda value: "",
)
def test_odd_exif_does_not_fail_a_picture(kind, exif, shape):
    assert wb.read_image(saved(Image.new("RGB", (16, 8)), kind, exif=b"Exif\0\0" + exif)).shape == shape


@pytest.mark.parametrize("odd", [(34665, 9, 1, b"\xff" * 4), (40965, 4, 1, b"\x08"), (700, 2, 2, b"x\0")])
def test_odd_metadata_does_not_fail_a_tiff(odd):
    assert_reads_as(tiff(np.rot90(GREYS).tobytes(), 3, 2, 8, short(274, 6), odd), GREYS)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_the_orientation_can_be_asked_for(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    with open_image(saved(Image.new("RGB", (16, 8)), kind, exif=exif)) as image:
        assert exif_orientation(image) == 6
        assert upright(image).size == (8, 16)


@pytest.mark.skipif(not features.check("avif"), reason="this Pillow has no AVIF")
def test_odd_exif_does_not_fail_an_avif_picture():
    sound = saved(Image.new("RGB", (16, 8)), "AVIF", exif=b"Exif\0\0" + tags(short(274, 6), short(296, 2)))
    odd = sound.replace(struct.pack("<HHI4s", *short(296, 2)), struct.pack("<HHI4s", 271, 11, 1, b"72"))
    assert odd != sound
    assert wb.read_image(odd).shape == (16, 8, 3)


def test_the_endings_of_pictures():
    assert {".jpg", ".jfif", ".mpo", ".avif", ".jp2", ".qoi", ".pcx", ".heic"} <= picture_endings()
    assert not {".pdf", ".eps", ".h5", ".mpg", ".txt"} & picture_endings()
