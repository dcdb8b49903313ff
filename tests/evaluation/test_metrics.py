"""The figures against scikit-learn, scikit-image and pycocotools, on predictions that are made apart."""

import json

import numpy as np
import PIL.Image
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import stats
from scipy.spatial import distance
from skimage.metrics import normalized_root_mse, peak_signal_noise_ratio
from sklearn import metrics

import workbench as wb
from tests.evaluation.made import COLOURS, colour_pipeline, options_of, passing_pipeline, patches, plain, save, write
from tests.vision.made import onnx_model
from workbench.vision.results import Depth, Detections, Embedding


def dense(confusion, count):
    return [[confusion[expected, found] for found in range(count)] for expected in range(count)]


def test_classification_equals_scikit_learn(digits):
    pipeline = wb.Pipeline(wb.samples.digit_classifier())
    paths = sorted(digits.glob("*/*.png"))
    truth, scores = [int(path.parent.name) for path in paths], np.array([pipeline(path).scores for path in paths])
    found, evaluation = scores.argmax(1), wb.evaluate(pipeline, digits)
    assert evaluation.figures == pytest.approx(
        {
            "top1": metrics.accuracy_score(truth, found),
            "top5": metrics.top_k_accuracy_score(truth, scores, k=5),
            "mean_recall": metrics.balanced_accuracy_score(truth, found),
            "mean_f1": metrics.f1_score(truth, found, average="macro"),
        }
    )
    assert evaluation.figures["top1"] < evaluation.figures["top5"] < 1
    assert dense(evaluation.confusion, 10) == metrics.confusion_matrix(truth, found).tolist()
    columns = [evaluation.classes.column(key) for key in ("precision", "recall", "f1", "expected")]
    np.testing.assert_allclose(columns, metrics.precision_recall_fscore_support(truth, found))
    wrong = sorted(np.flatnonzero(found != truth), key=lambda at: -scores[at].max())
    assert [mistake.path for mistake in evaluation.mistakes(5)] == [paths[at] for at in wrong[:5]]


def test_a_class_that_is_only_predicted_counts_as_in_scikit_learn(tmp_path):
    for number, colour in enumerate(["red", "red", "blue"]):
        save(tmp_path / "red" / f"{number}.png", plain(colour))
    figures = wb.evaluate(colour_pipeline(), tmp_path).figures
    assert figures["mean_f1"] == pytest.approx(metrics.f1_score([0, 0, 0], [0, 0, 2], average="macro"))
    assert figures["mean_recall"] == pytest.approx(2 / 3)


def test_mean_iou_equals_scikit_learn(tmp_path, rng):
    truths, founds = [], []
    for number in range(4):
        found = rng.integers(3, size=(12, 10 + number))
        mask = np.where(rng.random(found.shape) < 0.3, rng.choice([0, 1, 2, 255], found.shape), found).astype(np.uint8)
        save(tmp_path / "images" / f"{number}.bmp", np.array(list(COLOURS.values()), np.uint8)[found])
        coloured = PIL.Image.fromarray(mask)
        coloured.putpalette(rng.bytes(768))
        coloured.save(save(tmp_path / "masks" / f"{number}_mask.png", mask))
        truths += mask[mask != 255].tolist()
        founds += found[mask != 255].tolist()
    evaluation = wb.evaluate(passing_pipeline("segmentation"), tmp_path / "images", tmp_path / "masks")
    expected = metrics.jaccard_score(truths, founds, average=None)
    assert evaluation.classes.column("iou") == pytest.approx(expected)
    accuracy = metrics.accuracy_score(truths, founds)
    assert evaluation.figures == pytest.approx({"mean_iou": expected.mean(), "pixel_accuracy": accuracy})
    assert dense(evaluation.confusion, 3) == metrics.confusion_matrix(truths, founds).tolist()


def test_a_mask_that_cannot_be_right_is_listed_with_its_cause(tmp_path):
    masks = {
        "holds colours": plain("red"),
        "has the value 7": np.full((8, 8), 7, np.uint8),
        "is 4 x 8 pixels": np.zeros((8, 4), np.uint8),
        "no pixel to count": np.full((8, 8), 255, np.uint8),
        "z": np.zeros((8, 8), np.uint8),
    }
    for name, mask in masks.items():
        save(tmp_path / "images" / f"{name}.png", plain("red"))
        save(tmp_path / "masks" / f"{name}.png", mask)
    evaluation = wb.evaluate(passing_pipeline("segmentation"), tmp_path / "images", tmp_path / "masks")
    assert [row["problem"].count(row["image"][:-4]) for row in evaluation.problems] == [1, 2, 1, 1]
    assert evaluation.figures["mean_iou"] == 1


def test_psnr_equals_scikit_image(tmp_path):
    pipeline, expected = wb.Pipeline(wb.samples.denoiser()), []
    for noise in (10, 25, 40):
        clean, noisy = (wb.samples.photo(each)[200:248, 200:264] for each in (0, noise))
        save(tmp_path / "clean" / f"{noise}.png", clean)
        save(tmp_path / "noisy" / f"{noise}.png", noisy)
        expected.append(peak_signal_noise_ratio(clean, pipeline(noisy).result))
    evaluation = wb.evaluate(pipeline, tmp_path / "noisy", tmp_path / "clean")
    assert [row["psnr"] for row in evaluation.rows()] == pytest.approx(expected)
    assert evaluation.figures == pytest.approx({"psnr": np.mean(expected), "least_psnr": min(expected)})
    assert evaluation.mistakes()[0].image == "40.png"


def test_average_precision_equals_pycocotools(tmp_path, rng):
    ids, images, annotations, found = (3, 7, 90), [], [], []
    for number in range(12):
        pixels = np.zeros((64, 64, 3), np.uint8)
        for channel, category in enumerate(ids):
            left, top, width, height = box = rng.integers(10, 30, 4).tolist()
            pixels[top : top + height, left : left + width, channel] = level = 70 + 5 * (3 * number + channel)
            place = {"image_id": number, "category_id": category}
            found.append(place | {"bbox": box, "score": level / 255})
            moved, crowd = (box + rng.integers(-4, 5, 4)).tolist(), int(number == 5)
            annotations.append(place | {"id": len(found), "bbox": moved, "area": width * height, "iscrowd": crowd})
        images.append({"id": number, "file_name": save(tmp_path / "images" / f"{number}.png", pixels).name})
    categories = [{"id": category, "name": name} for category, name in zip(ids, COLOURS, strict=True)][::-1]
    document = {"info": {}, "images": images, "annotations": annotations[:-2], "categories": categories}
    (file := tmp_path / "boxes.json").write_text(json.dumps(document))
    truth = COCO(file)
    scoring = COCOeval(truth, truth.loadRes(found), "bbox")
    for stage in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        stage()
    pipeline = passing_pipeline("raw", decode=patches)
    evaluation = wb.evaluate([pipeline, pipeline], tmp_path / "images", file)
    assert [evaluation.figures[name] for name in ("map", "map50", "map75")] == pytest.approx(scoring.stats[:3])
    assert 0 < evaluation.figures["map"] < evaluation.figures["map50"] < 1
    counted = [each for each in scoring.evalImgs if each and each["aRng"] == scoring.params.areaRng[0]]
    hits = [
        match > 0
        for each in counted
        for match, ignored, score in zip(each["dtMatches"][0], each["dtIgnore"][0], each["dtScores"], strict=True)
        if score >= 0.5 and not ignored
    ]
    assert evaluation.figures["precision"] == pytest.approx(np.mean(hits))
    assert evaluation.figures["recall_ab"] == 1


def test_crowded_scenes_with_equal_scores_equal_pycocotools(tmp_path, rng):
    """An image has more than 100 boxes of a class, and boxes lie on a grid so that overlaps tie too."""

    def random_boxes(count):
        places = np.hstack([rng.integers(0, 4, (count, 2)), rng.integers(3, 6, (count, 2))]) * 8
        return zip(rng.choice(3, count, p=[0.7, 0.2, 0.1]).tolist(), places.tolist(), strict=True)

    def decode(raw):
        own = [each for each in found if each["image_id"] == raw.image[0, 0, 0]]
        corners = np.array([each["bbox"] for each in own]) / 64
        corners[:, 2:] += corners[:, :2]
        columns = ([each[key] for each in own] for key in ("score", "category_id"))
        return Detections.of(raw, corners, *columns, max_overlap=1)

    images, annotations, found = [], [], []
    for number in (10, 2, 33, 4, 5):
        images.append({"id": number, "file_name": save(tmp_path / f"{number}.png", plain(number, (64, 64))).name})
        for index, box in random_boxes(25):
            place = {"image_id": number, "category_id": index, "bbox": box, "area": 1}
            annotations.append(place | {"id": len(annotations) + 1, "iscrowd": int(rng.random() < 0.04)})
        for index, box in random_boxes(200):
            found.append(
                {"image_id": number, "category_id": index, "bbox": box, "score": int(rng.integers(1, 40)) / 64}
            )
    categories = [{"id": index, "name": name} for index, name in enumerate(COLOURS)]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (file := tmp_path / "boxes.json").write_text(json.dumps(document))
    truth = COCO(file)
    scoring = COCOeval(truth, truth.loadRes([dict(each) for each in found]), "bbox")
    for stage in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        stage()
    figures = wb.evaluate(passing_pipeline("raw", decode=decode), tmp_path, file).figures
    assert [figures[name] for name in ("map", "map50", "map75")] == pytest.approx(scoring.stats[:3], abs=1e-12)
    assert 0.01 < figures["map"] < figures["map50"] < 1


def test_only_the_best_300_boxes_count(tmp_path):
    """Of 1,400 boxes that lie apart and are all true."""
    corners = np.array([[x, y, x + 1, y + 1] for x in range(40) for y in range(35)]) / 40
    pipeline = passing_pipeline("raw", decode=lambda raw: Detections.of(raw, corners, np.linspace(1, 0.6, 1400)))
    save(tmp_path / "images/a.png", plain("red", (40, 40)))
    write(tmp_path / "labels/a.txt", "".join(f"0 {x + 1 / 80} {y + 1 / 80} 0.025 0.025\n" for x, y, _, _ in corners))
    evaluation = wb.evaluate(pipeline, tmp_path)
    assert [box[2:4] for box in next(evaluation.rows())["boxes"]] == (40 * corners[:300, :2]).round().tolist()
    assert (evaluation.figures["recall"], evaluation.figures["map"]) == (1, pytest.approx(22 / 101))  # 300 / 1400


def test_a_turned_box_counts_as_the_box_around_it(tmp_path):
    pipeline = passing_pipeline(
        "raw", decode=lambda raw: Detections.of(raw, [[0.1, 0.4, 0.9, 0.6]], [1], angles=[np.pi / 2])
    )
    save(tmp_path / "images/a.png", plain("red", (40, 40)))
    write(tmp_path / "labels/a.txt", "0 0.4 0.1 0.6 0.1 0.6 0.9 0.4 0.9")
    assert wb.evaluate(pipeline, tmp_path).figures["map"] == 1


@pytest.fixture
def noise(tmp_path, rng):
    images = rng.integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    for number, image in enumerate(images):
        save(tmp_path / "any" / f"{number}.png", image)
    return images / 255


def embedder(change):
    def decode(raw):
        patches = change(raw.values[0][0].transpose(1, 2, 0))
        return Embedding.of(raw, patches[0], patches)

    return passing_pipeline("raw", decode=decode)


def test_embeddings_are_compared_as_in_scipy(noise, tmp_path):
    evaluation = wb.evaluate([embedder(np.abs), embedder(np.square)], tmp_path, output=tmp_path / "rows.csv")
    vectors = noise[:, 0].reshape(3, -1)
    cosines = [1 - distance.cosine(vector, vector**2) for vector in vectors]
    expected = {
        "cosine_ab": np.mean(cosines),
        "least_cosine_ab": min(cosines),
        "relative_error_ab": np.mean([normalized_root_mse(vector, vector**2) for vector in vectors]),
        "patch_cosine_ab": np.mean([1 - distance.cosine(patch, patch**2) for patch in noise.reshape(-1, 3)]),
    }
    assert wb.Evaluation.load(evaluation.path).figures == pytest.approx(expected)
    assert evaluation.disagreements()[0].image == f"any/{np.argmin(cosines)}.png"
    assert f"mean cosine {np.mean(cosines):.4f}" in repr(evaluation)
    assert wb.evaluate([embedder(np.zeros_like)] * 2, tmp_path).figures["cosine_ab"] == 1
    with pytest.raises(wb.InputError, match="24 and 16 features"):
        wb.evaluate([embedder(np.abs), embedder(lambda patches: patches[..., :2])], tmp_path)


def test_depth_maps_are_compared_as_in_scipy_where_both_saw_the_image(noise, tmp_path):
    def depth_pipeline(change):
        return passing_pipeline("raw", decode=lambda raw: Depth.of(raw, change(raw.values[0][0, 0])))

    def cropped(raw):
        depth = Depth.of(raw, 3 * raw.values[0][0, 0] ** 2 + 1)
        depth.map[:2] = np.nan
        return depth

    figures = wb.evaluate([depth_pipeline(np.abs), passing_pipeline("raw", decode=cropped)], tmp_path).figures
    pairs = [(first, 3 * first**2 + 1) for first in noise[:, 2:, :, 0].reshape(3, -1)]
    fits = [stats.linregress(second, first) for first, second in pairs]
    aligned = [normalized_root_mse(a, fit.slope * b + fit.intercept) for (a, b), fit in zip(pairs, fits, strict=True)]
    expected = {
        "correlation_ab": np.mean([fit.rvalue for fit in fits]),
        "least_correlation_ab": min(fit.rvalue for fit in fits),
        "relative_error_ab": np.mean([normalized_root_mse(*pair) for pair in pairs]),
        "aligned_error_ab": np.mean(aligned),
    }
    assert figures == pytest.approx(expected, rel=1e-5)
    assert wb.evaluate([depth_pipeline(np.abs), depth_pipeline(np.ones_like)], tmp_path).figures["correlation_ab"] == 0


def test_a_model_that_gives_nan_on_one_image_fails_the_evaluation(colours):
    save(colours / "red" / "black.png", plain((0, 0, 0)))
    nodes = [("GlobalAveragePool", "x", "mean", {}), ("Flatten", "mean", "flat", {}), ("Div", "flat flat", "y", {})]
    pipeline = wb.Pipeline(onnx_model(nodes, {"x": (1, 3, 8, 8)}, ["y"]), "classification", **options_of({}))
    with pytest.raises(wb.ModelError, match=r"(?s)'black\.png'(?=.*NaN).*Div"):
        wb.evaluate(pipeline, colours)


def test_two_pipelines_disagree_without_labels(tmp_path):
    for name, colour in {"red": "red", "green": "green", "olive": (120, 100, 0), "brown": (150, 90, 0)}.items():
        save(tmp_path / f"{name}.png", plain(colour))
    evaluation = wb.evaluate([colour_pipeline(), colour_pipeline(gains=(1, 2, 1))], tmp_path)
    assert evaluation.figures == {"top1_ab": 0.5, "top5_ab": 1}
    assert [(each.image, each.expected) for each in evaluation.disagreements()] == [
        ("olive.png", "not red"),
        ("brown.png", "not red"),
    ]
    assert evaluation.classes.column("predicted") == [3, 1]


def test_pipelines_of_different_tasks_or_classes_are_not_compared(colours):
    with pytest.raises(wb.InputError, match="classification and segmentation"):
        wb.evaluate([colour_pipeline(), passing_pipeline("segmentation")], colours)
    with pytest.raises(wb.InputError, match="different classes"):
        wb.evaluate([colour_pipeline(), colour_pipeline(labels=["blue", "green", "red"])], colours)


def test_a_decode_function_s_values_are_matched_as_text(colours):
    (colours / "list.txt").write_text("red/1.png 0\nblue/1.png 2\nred/stray.png 0\n")
    evaluation = wb.evaluate(colour_pipeline(decode=lambda raw: raw.values[0].argmax()), colours / "list.txt")
    assert evaluation.figures == {"exact": pytest.approx(2 / 3)}
