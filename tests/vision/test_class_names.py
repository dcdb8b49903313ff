import pytest

import workbench as wb
from tests.vision.made import ending_in, grey
from workbench.graph.metadata import Metadata
from workbench.vision.class_names import Classes, line_up

COCO = [f"thing {number}" for number in range(80)]
COCO[0], COCO[11], COCO[16], COCO[25], COCO[79] = "person", "stop sign", "dog", "umbrella", "toothbrush"


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["a", "b"], Classes(2), ("a", "b")),
        (["", "a", "b"], Classes(2), ("a", "b")),
        (["???", "a", "b"], Classes(2), ("a", "b")),
        (["__background__", "a", "b"], Classes(), ("a", "b")),
        (["a", "b", "no object"], Classes(2), ("a", "b")),
        (["a", "b"], Classes(3, background=True), ("background", "a", "b")),
        (["a", "b"], Classes(background=True), ("background", "a", "b")),
        (["", "a", "b"], Classes(3, background=True), ("", "a", "b")),
    ],
)
def test_labels_line_up(labels, classes, expected):
    assert line_up(labels, classes)[0] == expected


def test_cocos_names_follow_its_numbers():
    """In COCO's annotations a stop sign is 13, a dog 18, and a toothbrush 90."""
    with_gaps, [note] = line_up(COCO, Classes(91, background=True))
    assert ([with_gaps[at] for at in (1, 12, 13, 18, 90)], "COCO" in note) == (
        ["person", "", "stop sign", "dog", "toothbrush"],
        True,
    )
    assert line_up(COCO, Classes(90))[0] == with_gaps[1:]
    assert line_up(with_gaps, Classes(80))[0] == tuple(COCO)


@pytest.mark.parametrize(
    ("count", "classes"), [(2, Classes(3)), (4, Classes(3)), (80, Classes(91)), (1, Classes(3, True))]
)
def test_a_count_that_cannot_be_lined_up_is_an_error(count, classes):
    with pytest.raises(wb.InputError, match=f"has {classes.count} classes but there (is|are) {count} label"):
        line_up([f"name {number}" for number in range(count)], classes)


def test_a_pipeline_has_its_labels_by_the_models_own_numbers():
    assert wb.Pipeline(ending_in([], 2), labels=["", "a", "b"]).labels == ("a", "b")
    with pytest.raises(wb.InputError, match="3 classes but there are 2 labels"):
        wb.Pipeline(ending_in([], 3), labels=["a", "b"])


def test_a_files_own_labels_that_do_not_fit_stop_only_the_prediction():
    pipeline = wb.Pipeline(ending_in([], 3, [0, 1, 0], metadata=Metadata(("a", "b"))))
    assert pipeline.preprocess(grey()).feeds["x"].shape == (1, 3, 32, 32)
    with pytest.raises(wb.InputError, match=r"own labels do not fit.*labels=\[\]"):
        pipeline(grey())
    assert pipeline.edit(labels=[])(grey()).best.label == "class 1"
