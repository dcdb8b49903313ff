from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage.filters import gaussian
from skimage.metrics import peak_signal_noise_ratio

import workbench as wb
from workbench.widgets.chooser import sample_images

# Each digit as a mouse would draw it: straight strokes between points of a 10 x 10 grid.
STROKES = [
    [(5, 1), (3, 3), (3, 7), (5, 9), (7, 7), (7, 3), (5, 1)],
    [(5, 1), (5, 9)],
    [(3, 3), (4, 1), (6, 1), (7, 3), (3, 9), (8, 9)],
    [(3, 1), (6, 1), (7, 3), (5, 5), (7, 6), (7, 8), (5, 9), (3, 8)],
    [(3, 1), (2, 5), (8, 5), (7, 5), (7, 1), (7, 9)],
    [(7, 1), (3, 1), (3, 4), (6, 4), (7, 6), (6, 9), (3, 9)],
    [(6, 1), (4, 3), (3, 7), (5, 9), (7, 8), (7, 6), (5, 5), (3, 7)],
    [(2, 1), (8, 1), (4, 9)],
    [(5, 5), (3, 3), (5, 1), (7, 3), (3, 7), (5, 9), (7, 7), (5, 5)],
    [(7, 3), (6, 1), (4, 1), (3, 3), (4, 5), (7, 4), (7, 2), (6, 9)],
]


def test_the_denoiser_beats_the_best_gaussian_blur_by_two_decibels():
    clean, noisy = wb.samples.photo(), wb.samples.photo(noise=25)
    blurs = (gaussian(noisy, sigma, channel_axis=2) for sigma in np.arange(0.5, 1.5, 0.1))
    scores = [peak_signal_noise_ratio(clean / 255, blur) for blur in blurs]
    assert 0 < np.argmax(scores) < len(scores) - 1
    assert peak_signal_noise_ratio(clean, wb.Pipeline(wb.samples.denoiser())(noisy).result) >= max(scores) + 2


def test_the_denoiser_takes_any_size_and_batch():
    session = wb.samples.denoiser().compile()
    for shape in [(1, 3, 1, 1), (2, 3, 17, 5)]:
        assert session.run(np.zeros(shape, np.float32))[0].shape == shape


def test_the_classifier_reads_97_percent_of_unseen_digits():
    images, labels = wb.samples.digits()
    assert np.bincount(labels).tolist() == [50] * 10
    probabilities = wb.samples.digit_classifier().compile().run(images[:, None] / np.float32(255))[0]
    assert np.mean(probabilities.argmax(1) == labels) >= 0.97


@pytest.mark.parametrize(
    ("paper", "ink", "pen"), [("black", "white", 20), ("white", "black", 14), ("white", "navy", 28)]
)
def test_the_classifier_reads_digits_drawn_with_a_mouse(paper, ink, pen):
    pipeline, read = wb.Pipeline(wb.samples.digit_classifier()), ""
    for stroke in STROKES:
        canvas = Image.new("RGB", (280, 280), paper)
        ImageDraw.Draw(canvas).line([(20 + 24 * x, 20 + 24 * y) for x, y in stroke], ink, pen, "curve")
        read += pipeline(canvas).best.label
    assert read == "0123456789"


def test_the_transformer_reads_93_percent_of_unseen_scenes_and_attends_to_the_digit():
    pipeline = wb.Pipeline(wb.samples.digit_transformer())
    scenes = [(digit, wb.samples.scene(digit, seed=seed)) for seed in range(50) for digit in range(10)]
    assert np.mean([pipeline(scene.image).best.class_index == digit for digit, scene in scenes]) >= 0.93
    hottest = [
        scene.masks[0].flat[pipeline.explain(scene.image, method="attention").heat.argmax()] for _, scene in scenes[:20]
    ]
    assert sum(hottest) >= 16  # the rectangle of a digit is about a tenth of the scene


def test_gradcam_tells_the_two_digits_of_a_scene_apart():
    pipeline = wb.Pipeline(wb.samples.digit_transformer())
    image, (on_three, on_seven) = wb.samples.scene(3, 7)
    three, seven = (pipeline.explain(image, digit).heat for digit in (3, 7))
    assert three[on_three].mean() > 2 * three[on_seven].mean()
    assert seven[on_seven].mean() > 1.5 * seven[on_three].mean()


def test_the_transformer_reads_the_pictures_that_the_explorer_offers_it():
    pipeline = wb.Pipeline(wb.samples.digit_transformer())
    assert "".join(pipeline(image).best.label for image in sample_images(pipeline).values()) == "0123456789"


def test_a_scene_is_seeded_and_its_mask_holds_just_the_digit():
    image, [mask] = wb.samples.scene(4, seed=2)
    np.testing.assert_array_equal(image, wb.samples.scene(4, seed=2).image)
    assert image[mask].sum() == wb.samples.digits().images[24].sum() < image.sum()
    for labels, seed in ((1, 2, 3), 0), ((10,), 0), (("3",), 0), ((3,), -1):
        with pytest.raises(wb.InputError):
            wb.samples.scene(*labels, seed=seed)


def test_the_noise_is_seeded_and_of_the_strength_asked_for():
    clean, noisy = wb.samples.photo(), wb.samples.photo(noise=10)
    np.testing.assert_array_equal(noisy, wb.samples.photo(noise=10))
    unclipped = (clean > 50) & (clean < 200)
    assert np.std(noisy[unclipped] - clean[unclipped].astype(float)) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize(
    ("name", "task"),
    [("denoiser", "image"), ("digit_classifier", "classification"), ("digit_transformer", "classification")],
)
def test_each_sample_describes_itself(name, task):
    sample = wb.samples.CATALOGUE[name]
    pipeline = wb.Pipeline(sample.model())
    assert pipeline.task == task
    assert pipeline(sample.image()[:40, :40]).remarks == ()
    assert "Trained on" in pipeline.model.metadata.properties["credit"]


def test_the_samples_weigh_under_a_megabyte():
    assert sum(file.stat().st_size for file in Path(wb.samples.__file__).with_name("data").iterdir()) < 1_000_000
