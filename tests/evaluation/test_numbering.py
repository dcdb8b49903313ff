"""Labels and masks that can be read in more than one way. The models here are always right."""

from collections import Counter

import numpy as np
import pytest

import workbench as wb
from tests.evaluation.made import reading_pipeline, save, write
from workbench.analysis.evaluation.names import ClassNames
from workbench.analysis.evaluation.numbering import Labels, match_classes


def evaluated(pipeline, *arguments, **options):
    return wb.evaluate(pipeline, *arguments, progress=False, **options)


def classes_of(used, labels):
    classes, _ = match_classes(Labels(used, ClassNames(labels)), None, lambda _: Counter())
    return [classes[label] for label in used]


@pytest.mark.parametrize(
    ("used", "labels", "classes"),
    [
        (["Great_White", "tinca"], ["tench, Tinca", "great white"], [1, 0]),
        (["cafe\u0301"], ["tea", "café"], [1]),
        (["A", "a"], ["a", "A"], [1, 0]),
        (["diningtable", "sofa"], ["couch", "dining table"], [1, 0]),
        (["02", "1.0"], ["a", "b", "c"], [2, 1]),
        (["1", "2"], ["1", "2", "3"], [0, 1]),
        (["0", "1"], ["1", "2", "3"], [0, 1]),
        (["1", "2", "3"], ["a", "b", "c"], [0, 1, 2]),
        (["n02000000", "n01000000"], ["background", "tench", "shark"], [2, 1]),
        (["dog", "cat"], ["class 0", "class 1"], [1, 0]),
    ],
)
def test_labels_find_their_classes(used, labels, classes):
    assert classes_of(used, labels) == classes


def test_a_label_that_fits_two_classes_or_none_is_refused():
    with pytest.raises(wb.InputError, match="fits classes 0 and 2"):
        classes_of(["crane"], ["crane", "cat", "crane"])
    with pytest.raises(wb.InputError, match="label '3'"):
        classes_of(["0", "3"], ["a", "b", "c"])


def class_folders(root, classes):
    for name, index in classes.items():
        save(root / str(name) / "a.png", np.full((2, 2), index, np.uint8))
    return root


def in_image_folder_order(numbers):
    return {name: index for index, name in enumerate(sorted(map(str, numbers)))}


@pytest.mark.parametrize(
    "classes",
    [
        {number: number for number in range(12)},
        {number + 1: number for number in range(12)},
        in_image_folder_order(range(1, 13)),
        in_image_folder_order(range(5, 65, 5)),
        in_image_folder_order("abcdefghijkL"),
    ],
)
def test_folders_whose_numbering_the_evidence_settles(classes, tmp_path):
    assert evaluated(reading_pipeline("classification", 12), class_folders(tmp_path, classes)).figures["top1"] == 1


@pytest.mark.parametrize(
    ("classes", "labels", "numbering"),
    [
        (in_image_folder_order(range(12)), None, "alphabetical"),
        (in_image_folder_order(range(12)), list(map(str, range(12))), "alphabetical"),
        ({"10": 2, "2": 4, "3": 5}, None, "alphabetical"),
        ({1: 0, 2: 1, 5: 4}, None, "from-1"),
        ({0: 1, 1: 2, 10: 11}, ["background", *"abcdefghijk"], "no-background"),
    ],
)
def test_folders_that_the_model_reads_another_way_name_the_option(classes, labels, numbering, tmp_path):
    pipeline = reading_pipeline("classification", 12, labels)
    with pytest.raises(wb.InputError, match=f"numbering='{numbering}'.* then 100%"):
        evaluated(pipeline, class_folders(tmp_path, classes))
    assert evaluated(pipeline, tmp_path, numbering=numbering).figures["top1"] == 1
    assert evaluated(pipeline, tmp_path, numbering="from-0").figures["top1"] < 0.2


def test_an_order_that_is_guessed_must_be_borne_out(tmp_path):
    pipeline = reading_pipeline("classification", 2)
    with pytest.raises(wb.InputError, match="labels= in the order of its classes"):
        evaluated(pipeline, class_folders(tmp_path, {"dog": 0, "cat": 1}))
    assert evaluated(pipeline, tmp_path, numbering="alphabetical").figures["top1"] == 0


def test_one_label_past_the_last_class_does_not_shift_the_others(tmp_path):
    pipeline = reading_pipeline("classification", 4, list("abcd"))
    with pytest.raises(wb.InputError, match="has the label '4'"):
        evaluated(pipeline, class_folders(tmp_path, {1: 1, 2: 2, 3: 3, 4: 0}))
    assert evaluated(pipeline, tmp_path, numbering={4: "a"}).figures["top1"] == 1
    assert evaluated(pipeline, tmp_path, numbering={4: None}).extent == "4 images, 1 without a label"


@pytest.mark.parametrize("options", [{"numbering": "from1"}, {"numbering": {0: 9}}, {"orientation": "up"}])
def test_a_wrong_option_is_refused(options, tmp_path):
    with pytest.raises(wb.InputError, match=next(iter(options))):
        evaluated(reading_pipeline("classification", 2), class_folders(tmp_path, {0: 0}), **options)


def pair(image, mask, classes, values):
    save(image, np.array([classes], np.uint8))
    save(mask, np.array([values], np.uint8))


def counted(evaluation):
    assert not evaluation.problems and evaluation.figures == {"mean_iou": 1, "pixel_accuracy": 1}
    return sorted(expected for expected, _ in evaluation.confusion)


# Road, sidewalk, sky, car and bicycle, then the ego vehicle and parking, which are not scored.
LABEL_IDS = [7, 8, 23, 26, 33, 1, 9]
TRAIN_IDS = [0, 1, 10, 13, 18, 255, 255]


@pytest.mark.parametrize("kinds", [["labelIds"], ["labelTrainIds"], ["labelIds", "labelTrainIds"]])
def test_cityscapes_as_it_comes(kinds, tmp_path):
    for split in ("val", "train"):
        frame = f"{split}/town/town_{split}_000019"
        for kind in [*kinds, "color", "instanceIds"]:
            values = {"labelIds": LABEL_IDS, "labelTrainIds": TRAIN_IDS}.get(kind, [99] * 7)
            mask = tmp_path / f"gtFine/{frame}_gtFine_{kind}.png"
            pair(tmp_path / f"leftImg8bit/{frame}_leftImg8bit.png", mask, [0, 1, 10, 13, 18, 5, 5], values)
    pipeline = reading_pipeline("segmentation", 19)
    whole = evaluated(pipeline, tmp_path)
    assert (whole.images, counted(whole)) == (1, TRAIN_IDS[:5])
    assert counted(evaluated(pipeline, tmp_path / "leftImg8bit/val", tmp_path / "gtFine")) == TRAIN_IDS[:5]


def test_cityscapes_ids_under_other_names(tmp_path):
    pair(tmp_path / "images/a.png", tmp_path / "masks/a.png", [0, 1, 10, 13, 18, 5, 5], LABEL_IDS)
    assert counted(evaluated(reading_pipeline("segmentation", 19), tmp_path)) == TRAIN_IDS[:5]


def test_ade20k_as_it_comes(tmp_path):
    for split, name in {"validation": "ADE_val_00000001", "training": "ADE_train_00000001"}.items():
        pair(
            tmp_path / f"images/{split}/{name}.bmp", tmp_path / f"annotations/{split}/{name}.png", [0, 2, 9], [1, 3, 0]
        )
    evaluation = evaluated(reading_pipeline("segmentation", 150), tmp_path)
    assert (evaluation.images, counted(evaluation)) == (1, [0, 2])


def test_masks_that_may_be_off_by_one_name_the_option(tmp_path):
    pipeline = reading_pipeline("segmentation", 150)
    pair(tmp_path / "images/a.png", tmp_path / "masks/a.png", [0, 2, 9], [1, 3, 0])
    with pytest.raises(wb.InputError, match="numbering='from-1'"):
        evaluated(pipeline, tmp_path)
    assert counted(evaluated(pipeline, tmp_path, numbering="from-1")) == [0, 2]
    write(tmp_path / "data.yaml", "val: images\nnc: 150\nlabel_mapping: {0: ignore_label, 1: 0, 3: 2}")
    assert counted(evaluated(pipeline, tmp_path)) == [0, 2]


def test_a_value_past_the_last_class_may_be_that_class_or_void(tmp_path):
    pipeline = reading_pipeline("segmentation", 3)
    pair(tmp_path / "images/a.png", tmp_path / "masks/a.png", [1, 0, 1, 2], [0, 1, 2, 3])
    assert counted(evaluated(pipeline, tmp_path)) == [0, 1, 2]
    pair(tmp_path / "images/a.png", tmp_path / "masks/a.png", [0, 1, 2, 0], [0, 1, 2, 3])
    with pytest.raises(wb.InputError, match="masks have the value '3'"):
        evaluated(pipeline, tmp_path)
    assert counted(evaluated(pipeline, tmp_path, numbering={3: None})) == [0, 1, 2]


def test_white_is_the_foreground_in_all_masks_or_in_none(tmp_path):
    pipeline = reading_pipeline("segmentation", 2)
    pair(tmp_path / "images/a.png", tmp_path / "masks/a.png", [0, 1], [0, 255])
    assert evaluated(pipeline, tmp_path).confusion == {(0, 0): 1, (1, 1): 1}
    pair(tmp_path / "images/b.png", tmp_path / "masks/b.png", [0, 1], [255, 1])
    assert evaluated(pipeline, tmp_path).confusion == {(0, 0): 1, (1, 1): 1}


def test_voc_s_masks_as_they_come(tmp_path):
    for name in "ab":
        pair(tmp_path / f"JPEGImages/{name}.bmp", tmp_path / f"SegmentationClass/{name}.png", [0, 15, 3], [0, 15, 255])
    write(tmp_path / "Annotations/a.xml", "<annotation/>")
    write(tmp_path / "ImageSets/Segmentation/val.txt", "b\n")
    assert evaluated(reading_pipeline("segmentation", 21), tmp_path).confusion == {(0, 0): 1, (15, 15): 1}
