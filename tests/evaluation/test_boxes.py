"""Detection data as YOLO, Pascal VOC and COCO have it. Each form of the same boxes gives the same figures."""

import json
import tracemalloc

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import workbench as wb
from tests.evaluation.made import (
    ANNOTATED,
    BOX_FIGURES,
    COLOURS,
    PAINTED,
    box_pipeline,
    coco_document,
    painted_folder,
    save,
    scene,
    write,
)
from workbench.analysis.evaluation.data import find_data
from workbench.analysis.evaluation.tasks.matching import as_table, average_precisions

NAMES = "names: [red, green, blue]\n"


def evaluated(*arguments, pipeline=None, **options):
    return wb.evaluate(pipeline or box_pipeline(), *arguments, progress=False, **options)


def assert_right(evaluation):
    assert not evaluation.problems and evaluation.figures == pytest.approx(BOX_FIGURES)


def yolo_text(boxes, classes=(0, 1, 2)):
    lines = (
        (classes[index], (left + right) / 120, (top + bottom) / 80, (right - left) / 60, (bottom - top) / 40)
        for index, left, top, right, bottom in boxes
    )
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def yolo_set(images, labels, change=str, classes=(0, 1, 2)):
    painted_folder(images)
    for name, boxes in ANNOTATED.items():
        write(labels / name.replace(".png", ".txt"), change(yolo_text(boxes, classes)))


@pytest.mark.parametrize(
    ("images", "description", "places"),
    [
        ("images", "path: .\nval: images\nnames:\n  0: red\n  1: green\n  2: blue\n", ["data.yaml", ".", "images"]),
        ("images/val", "path: /home/author/set\nval: images/val # held out\n" + NAMES, ["data.yaml", "images/val"]),
        ("valid/images", "val: ../valid/images\nnc: 3\n" + NAMES, ["data.yaml", ".", "valid"]),
        ("images/val", "\ufeffVal: C:\\sets\\mine\\images\\val\r\ntest:\r\n" + NAMES, ["data.yaml"]),
        ("images/val", "val: [val.txt]\ndownload: raise SystemExit\n" + NAMES, ["data.yaml", "val.txt"]),
        ("images/val", None, [".", "images", "images/val"]),
        ("valid/images", None, ["."]),
        ("obj", None, ["obj"]),
    ],
)
def test_a_yolo_data_set_is_read_however_it_is_named(images, description, places, tmp_path):
    labels = tmp_path / images.replace("images", "labels")
    yolo_set(tmp_path / images, labels)
    if "val" in images:
        save(tmp_path / images.replace("valid", "train").replace("val", "train") / "c.png", scene(PAINTED["b.png"]))
    write(tmp_path / "val.txt", f"./{images}/a.png\n./{images}/b.png\n")
    if description:
        write(tmp_path / "data.yaml", description)
    for place in places:
        assert_right(evaluated(tmp_path / place))
    assert_right(evaluated(tmp_path / images, labels))


def test_a_yolo_split_may_be_several_folders(tmp_path):
    for part, (name, boxes) in enumerate(PAINTED.items()):
        save(tmp_path / f"part{part}/images/a.png", scene(boxes))
        write(tmp_path / f"part{part}/labels/a.txt", yolo_text(ANNOTATED[name]))
    assert_right(evaluated(write(tmp_path / "set.yml", "val: [part0/images, part1/images]\n" + NAMES)))
    with pytest.raises(wb.InputError, match="for the second time"):
        evaluated(write(tmp_path / "set.yml", "val: [part0/images, part0/images]\n" + NAMES))


@pytest.mark.parametrize(
    ("file", "text"), [("data.yaml", "names: [Blue, red, green]"), ("classes.txt", "blue\nred\ngreen")]
)
def test_yolo_classes_go_by_name(file, text, tmp_path):
    yolo_set(tmp_path / "images", tmp_path / "labels", classes=(1, 2, 0))
    write(tmp_path / file, text)
    assert_right(evaluated(tmp_path))
    assert_right(evaluated(tmp_path, numbering="as-listed"))


def outlines(text):
    for line in text.splitlines():
        index, x, y, width, height = map(float, line.split())
        points = [x - width / 2, y, x, y - height / 2, x + width / 2, y, x, y + height / 2]
        yield " ".join(map(str, [index, *points])) + "\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(" ", "\t").rstrip(),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(".", ","),
        lambda text: text * 2,
        lambda text: "".join(outlines(text)),
        lambda text: text.replace("\n", " 0.3 0.3 2 0 0 0\n"),
    ],
    ids=["Windows", "tabs", "commas", "padded commas", "decimal commas", "lines twice", "outlines", "keypoints"],
)
def test_yolo_lines_in_other_forms(change, tmp_path):
    yolo_set(tmp_path / "images", tmp_path / "labels", change)
    assert_right(evaluated(tmp_path))


def test_keypoints_that_might_be_outlines_need_the_yaml(tmp_path):
    def with_points(text):
        return "".join(line + " {1} {2}".format(*line.split()) * 2 + "\n" for line in text.splitlines())

    yolo_set(tmp_path / "images", tmp_path / "labels", with_points)
    with pytest.raises(wb.InputError, match="kpt_shape"):
        evaluated(tmp_path)
    assert_right(evaluated(write(tmp_path / "data.yaml", "val: images\nkpt_shape: [2, 2]\n" + NAMES)))


def test_a_yolo_image_with_no_file_has_no_objects_and_a_bad_file_is_listed(tmp_path):
    yolo_set(tmp_path / "images", tmp_path / "labels")
    write(tmp_path / "data.yaml", NAMES)
    causes = {
        "0 30 20 10 10": "not fractions",
        "0 .5 .5 .1 .1 .9": "6 numbers",
        "red 0 0 1 1": "line 1",
        "3 0 0 1 1": "0 to 2",
    }
    for number, line in enumerate(causes):
        save(tmp_path / f"images/bad{number}.png", scene([]))
        write(tmp_path / f"labels/bad{number}.txt", line)
    save(tmp_path / "images/c.png", scene(PAINTED["b.png"]))
    write(tmp_path / "labels/c_2.txt", yolo_text(PAINTED["b.png"]))  # of an image that was deleted
    evaluation = evaluated(tmp_path)
    assert evaluation.figures["precision"] == 2 / 4
    assert [cause in row["problem"] for cause, row in zip(causes.values(), evaluation.problems, strict=True)] == [
        True
    ] * 4


def test_yolo_classes_that_count_from_one(tmp_path):
    yolo_set(tmp_path / "images", tmp_path / "labels", classes=(1, 2, 3))
    assert_right(evaluated(tmp_path))
    write(tmp_path / "data.yaml", NAMES)
    assert_right(evaluated(tmp_path))
    write(tmp_path / "labels/b.txt", "")  # now no number is past the last name
    with pytest.raises(wb.InputError, match="numbering='from-1'"):
        evaluated(tmp_path)
    assert evaluated(tmp_path, numbering="from-1").figures["map"] == 1


def test_two_images_cannot_share_their_boxes(tmp_path):
    yolo_set(tmp_path / "images", tmp_path / "labels")
    save(tmp_path / "images/a.bmp", scene([]))
    with pytest.raises(wb.InputError, match=r"'a\.txt' might belong to 'a\.bmp' or to 'a\.png'"):
        evaluated(tmp_path)


def voc_text(name, boxes, first=1, more=""):
    text = f"<annotation><filename>{name}</filename><size><width>60</width><height>40</height></size>"
    for index, left, top, right, bottom in boxes:
        head = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
        corners = f"<xmin>{left + first}</xmin><ymin>{top + first}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
        text += f"<object>{head}<name>{list(COLOURS)[index]}</name>{more}<bndbox>{corners}</bndbox></object>"
    return text + "</annotation>"


def voc_set(root, change=str):
    painted_folder(root / "JPEGImages")
    for name, boxes in ANNOTATED.items():
        write(root / "Annotations" / name.replace(".png", ".xml"), change(voc_text(name, boxes)))


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: "\n<?xml version='1.0'?>\r\n" + text.replace("<name>", "<name>\r\n "),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("annotation>", "Annotation>").replace("</xm", ".0</xm"),
        lambda text: text.replace(">60<", ">0<").replace(".png", " (old).jpg"),
    ],
    ids=["clean", "spaced", "UTF-16", "case and decimals", "no size and a stale name"],
)
def test_voc_boxes_count_pixels_from_one(change, tmp_path):
    voc_set(tmp_path, change)
    assert_right(evaluated(tmp_path / "JPEGImages", tmp_path / "Annotations"))


def test_a_voc_data_set_gives_its_validation_images(tmp_path):
    voc_set(tmp_path)
    save(tmp_path / "JPEGImages/c.png", scene(PAINTED["a.png"]))
    write(tmp_path / "Annotations/c.xml", voc_text("c.png", []))
    write(tmp_path / "ImageSets/Main/val.txt", "a\r\nb\r\n")
    assert_right(evaluated(tmp_path))
    assert evaluated(write(tmp_path / "ImageSets/Main/train.txt", "c\n")).figures == {"precision": 0}


def test_voc_boxes_from_a_tool_that_counts_from_zero(tmp_path):
    save(tmp_path / "images/a.png", scene(boxes := [(0, 0, 4, 6, 10)]))
    write(tmp_path / "boxes/1.xml", voc_text("a.png", boxes, first=0))
    assert evaluated(tmp_path / "images", tmp_path / "boxes").figures["map"] == 1


def test_a_difficult_box_is_neither_missed_nor_extra(tmp_path):
    voc_set(tmp_path)
    save(tmp_path / "JPEGImages/c.png", scene(PAINTED["b.png"]))
    write(tmp_path / "Annotations/c.xml", voc_text("c.png", ANNOTATED["b.png"], more="<difficult>1</difficult>"))
    assert_right(evaluated(tmp_path))
    write(tmp_path / "Annotations/c.xml", "<annotation><object>")
    assert "'c.xml': it is not XML" in evaluated(tmp_path).problems.rows[0]["problem"]


def changed_coco(part, change):
    document = coco_document(ANNOTATED)
    document[part] = [entry | change(entry) for entry in document[part]]
    return document


def outline_of(entry):
    left, top, width, height = entry["bbox"]
    return {"bbox": [], "segmentation": [[left, top, left + width, top, left, top + height]]}


COCO_FORMS = {
    "ids as text": (
        "annotations",
        lambda each: {key: str(each[key]) for key in ("image_id", "category_id", "iscrowd")},
    ),
    "ids as floats": ("annotations", lambda each: {"image_id": float(each["image_id"]), "area": "25"}),
    "nulls": ("annotations", lambda each: {"iscrowd": None, "area": None, "id": None}),
    "one id for all boxes": ("annotations", lambda each: {"id": 0, "iscrowd": False}),
    "numbers as text": ("annotations", lambda each: {"bbox": list(map(str, each["bbox"]))}),
    "outlines alone": ("annotations", outline_of),
    "a Windows path": ("images", lambda each: {"file_name": "C:\\Users\\me\\set\\" + each["file_name"]}),
    "other case": ("images", lambda each: {"file_name": ".\\" + each["file_name"].upper(), "width": "60"}),
    "capitals": ("categories", lambda each: {"name": each["name"].title()}),
}


@pytest.mark.parametrize("form", COCO_FORMS)
def test_coco_as_other_tools_write_it(form, tmp_path):
    file = write(tmp_path / "boxes.json", json.dumps(changed_coco(*COCO_FORMS[form])).encode("utf-16"))
    assert_right(evaluated(painted_folder(tmp_path / "images"), file))


@pytest.mark.parametrize(
    ("images", "file"), [("val2017", "annotations/instances_val2017.json"), ("valid", "valid/_annotations.coco.json")]
)
def test_a_coco_data_set_is_found_from_its_folder_or_its_file(images, file, tmp_path):
    painted_folder(tmp_path / images)
    document = coco_document(ANNOTATED)
    document["annotations"] *= 2  # as when a file is joined to itself
    write(tmp_path / file, "\ufeff" + json.dumps(document))
    assert_right(evaluated(tmp_path))
    assert_right(evaluated(tmp_path / file))


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("images", lambda each: {"id": 1}, r"'a\.png' and 'b\.png' both have the id 1"),
        ("images", lambda each: {"file_name": "a.png"}, "the id 2 names the image 'a.png' for the second time"),
        ("categories", lambda each: {"id": 3}, "'red' and 'green' both have the id 3"),
        ("annotations", lambda each: {"category_id": 4}, "category 4, which it does not list"),
        ("annotations", lambda each: {"image_id": 9}, "image ids '9', which it does not list"),
        ("annotations", lambda each: {"bbox": [0.1, 0.1, 0.5, 0.5]}, "fractions"),
        ("annotations", lambda each: {"bbox": [40, 20, 58, 38]}, r"seem to be \[left, top, right, bottom\]"),
        ("annotations", lambda each: {"bbox": None}, "is None, not"),
    ],
)
def test_coco_that_cannot_be_trusted_names_the_cause(part, change, cause, tmp_path):
    with pytest.raises(wb.InputError, match=cause):
        find_data(painted_folder(tmp_path), write(tmp_path / "boxes.json", json.dumps(changed_coco(part, change))))


def test_only_the_classes_that_coco_lists_are_judged(tmp_path):
    document = coco_document(ANNOTATED)
    del document["categories"][1]
    file = write(tmp_path / "boxes.json", json.dumps(document))
    assert evaluated(painted_folder(tmp_path), file).figures["precision"] == 1


def test_a_model_without_names_takes_coco_s_categories_in_order_if_that_fits(tmp_path):
    pipeline = box_pipeline(labels=None)
    file = write(tmp_path / "boxes.json", json.dumps(coco_document(ANNOTATED)))
    assert_right(evaluated(painted_folder(tmp_path), file, pipeline=pipeline))
    write(file, file.read_text().replace(": 90", ": 1").replace('"id": 3, "name"', '"id": 2, "name"'))
    write(file, file.read_text().replace('"category_id": 3', '"category_id": 2'))
    with pytest.raises(wb.InputError, match="labels= in the order of its classes"):
        evaluated(tmp_path, file, pipeline=pipeline)
    assert_right(evaluated(tmp_path, file, pipeline=pipeline, numbering={"red": 0, "green": 1, "blue": 2}))


def test_boxes_for_another_size_are_not_scored(tmp_path):
    file = write(tmp_path / "boxes.json", json.dumps(coco_document(ANNOTATED, size=(80, 120))))
    evaluation = evaluated(painted_folder(tmp_path), file)
    assert (
        not evaluation.figures
        and "for 120 x 80 pixels but the image is 60 x 40" in evaluation.problems.rows[0]["problem"]
    )


def test_average_precision_counts_faint_boxes_and_needs_no_annotations_later(tmp_path):
    def faint(raw):
        return wb.vision.Detections.of(raw, [[0.1, 0.1, 0.5, 0.5], [0.75, 0.05, 0.95, 0.25]], [0.0011, 0.0009])

    file = write(
        tmp_path / "boxes.json", json.dumps(coco_document({"b.png": [ANNOTATED["a.png"][0], ANNOTATED["b.png"][1]]}))
    )
    evaluated(painted_folder(tmp_path), file, pipeline=box_pipeline(decode=faint), output=tmp_path / "rows.csv")
    file.unlink()
    assert wb.Evaluation.load(tmp_path / "rows.csv").figures["map"] == pytest.approx(51 / 101)


def test_memory_grows_with_the_boxes_and_not_with_the_categories():
    images = [(as_table([n, 0.9, 0, 0, 8, 8]), as_table([n, 0, 0, 0, 8, 8])) for n in range(400)]
    tracemalloc.start()
    precisions = average_precisions(images)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(list(precisions.values()), np.ones((400, 10))) and peak < 2000 * len(images)


def save_turned(path, pixels, orientation):
    """The stored pixels, and what Pillow shows of them."""
    exif = PIL.Image.Exif()
    exif[274] = orientation
    path.parent.mkdir(exist_ok=True)
    PIL.Image.fromarray(pixels).save(path, exif=exif)
    with PIL.Image.open(path) as image:
        return np.asarray(PIL.ImageOps.exif_transpose(image))


@pytest.mark.parametrize("side", ["stored", "upright"])
@pytest.mark.parametrize(("orientation", "name"), [*((turn, "a.png") for turn in range(2, 9)), (6, "a.tif")])
def test_boxes_and_masks_drawn_before_or_after_exif_turned_the_image(orientation, name, side, tmp_path):
    stored = scene([(1, 6, 4, 24, 16)])
    upright = save_turned(tmp_path / "images" / name, stored, orientation)
    drawn_on = stored if side == "stored" else upright
    rows, columns = np.nonzero(drawn_on[..., 1])
    box = [1, *map(int, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))]
    file = write(tmp_path / "boxes.json", json.dumps(coco_document({name: [box]}, drawn_on.shape)))
    assert evaluated(tmp_path / "images", file).figures["map"] == 1
    save(tmp_path / "masks/a.png", drawn_on[..., 1] // 255)
    segmenter = box_pipeline(decode=None).edit(task="segmentation")
    assert evaluated(tmp_path / "images", tmp_path / "masks", pipeline=segmenter).figures["mean_iou"] == 1


def test_a_turn_that_nothing_settles_names_the_option(tmp_path):
    boxes = [(1, 6, 4, 24, 16)]
    save_turned(tmp_path / "images/a.png", scene(boxes, level=100), 3)  # too faint to pass min_score
    file = write(tmp_path / "boxes.json", json.dumps(coco_document({"a.png": boxes})))
    with pytest.raises(wb.InputError, match="orientation='stored'"):
        evaluated(tmp_path / "images", file)
    assert evaluated(tmp_path / "images", file, orientation="stored").figures["map"] == 1
    assert evaluated(tmp_path / "images", file, orientation="upright").figures["map"] == 0
    save_turned(tmp_path / "images/b.png", scene(boxes, level=100), 6)  # whose size shows how the tool worked
    write(file, json.dumps(coco_document({"a.png": boxes, "b.png": boxes})))
    assert evaluated(tmp_path / "images", file).figures["map"] == 1


def test_yolo_boxes_are_upright_unless_the_model_disputes_it(tmp_path):
    boxes = [(1, 6, 4, 24, 16)]
    save_turned(tmp_path / "images/a.png", scene(boxes), 3)
    write(tmp_path / "labels/a.txt", yolo_text([(1, 36, 24, 54, 36)]))
    assert evaluated(tmp_path).figures["map"] == 1
    write(tmp_path / "labels/a.txt", yolo_text(boxes))
    with pytest.raises(wb.InputError, match="orientation="):
        evaluated(tmp_path)
    assert evaluated(tmp_path, orientation="stored").figures["map"] == 1
