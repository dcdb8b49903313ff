import zlib

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from workbench.tensors.types import Quant
from workbench.vision import Preprocessing

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@pytest.fixture
def image(rng):
    return rng.integers(0, 256, (60, 90, 3), np.uint8)


def test_the_usual_imagenet_recipe(image):
    """Short side to int(32 / 0.875) = 36, so the long one to 54; then the centre."""
    pixels = np.array(Image.fromarray(image).resize((54, 36), Image.Resampling.BICUBIC))[2:34, 11:43]
    expected = ((pixels / 255 - IMAGENET["mean"]) / IMAGENET["std"]).transpose(2, 0, 1)[None]
    tensor = Preprocessing(32, fit="crop", crop_fraction=0.875, interpolation="bicubic", **IMAGENET)(image)
    assert tensor.dtype == np.float32
    np.testing.assert_allclose(tensor, expected, atol=1e-6)


def test_stretched_bgr_with_channels_last(image):
    expected = np.array(Image.fromarray(image).resize((20, 30), Image.Resampling.BILINEAR))[None, ..., ::-1] / 127.5 - 1
    tensor = Preprocessing((30, 20), channels="BGR", range=(-1, 1), layout="NHWC")(image)
    np.testing.assert_allclose(tensor, expected, atol=1e-6)


def test_opencvs_resizing_to_the_last_level():
    """The checksums and the pixels are of OpenCV 5.1's results."""
    noise = np.random.default_rng(0).integers(0, 256, (43, 61, 3), np.uint8)

    def resized(size, interpolation):
        return Preprocessing(size, interpolation=interpolation, resizer="opencv").fitted(noise)

    cases = [((20, 32), "bilinear"), ((70, 100), "bilinear"), ((20, 32), "nearest")]
    assert [zlib.crc32(resized(*case).tobytes()) for case in cases] == [871875388, 537932723, 1759608783]
    np.testing.assert_allclose(
        resized((20, 32), "bicubic")[5, 5:8], [[5, 194, 47], [60, 171, 53], [176, 185, 169]], atol=1
    )


def test_torchs_resizing_leaves_the_pixels_unrounded():
    pair = np.uint8([[[0] * 3, [1] * 3]])
    tensor = Preprocessing((1, 4), resizer="torch", range=(0, 255))(pair)
    np.testing.assert_array_equal(tensor[0, 0, 0], [0, 0.25, 0.75, 1])


def test_a_border_of_zeros_is_zero_in_the_tensor(image):
    tensor = Preprocessing((30, 64), fit="squeeze", pad="zero", range=(-1, 1))(image)
    assert tensor[..., :45].all() and not tensor[..., 45:].any()


def test_a_letterbox_has_grey_bars(image):
    tensor = Preprocessing(90, fit="letterbox", range=(0, 255), layout="HWC")(image)
    np.testing.assert_array_equal(tensor[15:75], image)
    assert (tensor[:15] == 114).all()
    assert (tensor[75:] == 114).all()


def test_open_sides_are_padded_to_a_multiple(image):
    tensor = Preprocessing(multiple=32, range=(0, 255), layout="HWC")(image)
    np.testing.assert_array_equal(tensor, np.pad(image, ((0, 4), (0, 6), (0, 0)), "edge"))
    assert Preprocessing((48, None))(image).shape == (1, 3, 48, 72)


def test_luma():
    primaries = np.uint8(255 * np.eye(3))[None]
    assert Preprocessing(channels="L", range=(0, 255), layout="NHW")(primaries).tolist() == [[[76, 150, 29]]]


def test_a_quantized_input_rounds_and_saturates():
    preprocessing = Preprocessing(channels="L", range=(-1, 1), dtype=np.dtype(np.int8), quant=Quant.of(0.01, 50))
    tensor = preprocessing(np.uint8([[0, 51, 128, 255]]).repeat(3).reshape(1, 4, 3))
    np.testing.assert_array_equal(tensor, np.int8([[[[-50, -10, 50, 127]]]]), strict=True)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CHW", "HWC"])
@pytest.mark.parametrize(
    "settings",
    [
        {"channels": "BGR", **IMAGENET},
        {"range": (1, -1)},
        {"dtype": np.dtype(np.int8), "quant": Quant.of(1 / 255, -128)},
    ],
)
def test_a_tensor_turns_back_into_its_picture(image, layout, settings):
    preprocessing = Preprocessing(layout=layout, **settings)
    np.testing.assert_array_equal(preprocessing.picture(preprocessing(image)), image, strict=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"size": (50, 70)},
        {"size": (64, 64), "fit": "letterbox"},
        {"size": (40, 50), "fit": "crop", "crop_fraction": 0.8},
        {"size": (48, None), "multiple": 32},
        {"multiple": 64},
        {"size": (256, 256), "fit": "letterbox", "align": "corner", "resizer": "torch"},
        {"size": (96, 96), "fit": "within", "multiple": 32},
        {"size": (80, 100), "fit": "short-side"},
        {"size": (90, 90), "fit": "closest", "multiple": 14, "pad": "none"},
        {"size": (60, 60), "fit": "squash", "crop_fraction": 0.9},
    ],
)
@pytest.mark.parametrize("shape", [(120, 201), (201, 120)])
def test_a_spot_in_the_input_maps_back_to_where_it_was(settings, shape):
    image = np.zeros((*shape, 3), np.uint8)
    image[70:80, 72:82, 0] = 255
    preprocessing = Preprocessing(layout="HWC", **settings)
    tensor, placement = preprocessing(image), preprocessing.place(image.shape)
    spot = tensor[..., 0] - tensor[..., 1]
    centre = [
        np.average(axis + 0.5, weights=spot) / side
        for axis, side in zip(np.indices(spot.shape), spot.shape, strict=True)
    ]
    np.testing.assert_allclose(placement.to_image(centre[::-1]), (77, 75), atol=0.2)
    laid = placement.lay_over_image(spot, 0)
    np.testing.assert_allclose([np.average(axis + 0.5, weights=laid) for axis in np.indices(shape)], (75, 77), atol=0.5)


@pytest.mark.parametrize("fit", ["stretch", "crop", "squash", "letterbox", "squeeze"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 2)])
def test_slivers_still_fit(fit, shape):
    assert Preprocessing(32, fit=fit)(np.zeros((*shape, 3), np.uint8)).shape == (1, 3, 32, 32)


def test_an_edited_setting_is_no_longer_a_guess():
    guessed = Preprocessing(8, guessed=frozenset({"range", "channels"}))
    assert "range 0..1 (guess)" in repr(guessed)
    assert "channels RGB (guess), range -1..1, " in repr(guessed.edit(range=[-1, 1]))


@pytest.mark.parametrize(
    "setting",
    [
        {"fit": "pad"},
        {"size": (0, 4)},
        {"size": "big"},
        {"std": 0},
        {"mean": (1, 2)},
        {"mean": "x"},
        {"range": 255},
        {"crop_fraction": 2},
        {"multiple": 0},
        {"pad": 300},
        {"resizer": "tensorflow"},
        {"colour": "RGB"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(wb.InputError, match=next(iter(setting))):
        Preprocessing().edit(**setting)
