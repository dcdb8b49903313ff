import pytest
from PIL import Image

import workbench as wb
from tests.frames.made import greys, level, meter, write_animation


def test_it_steps_across_files_and_past_a_bad_one(tmp_path):
    write_animation(tmp_path / "1.gif", greys(20), duration=50)
    (tmp_path / "2.png").write_bytes(b"")
    Image.new("L", (9, 7), 200).save(tmp_path / "3 &lt;.png")
    stream = meter().stream(tmp_path)
    widget = wb.show(stream, position=17)
    for position in 17, 3, 19:
        widget.position = position
        assert (round(widget.prediction.value), widget.prediction.frame.time) == (level(position), position / 20)

    widget.position = 20
    widget.save(tmp_path / ".bad.svg")
    assert widget.prediction is None
    assert ">2.png: the image is empty" in (tmp_path / ".bad.svg").read_text("utf-8")

    widget.position = 21
    widget.save(tmp_path / ".last.svg")
    assert "3 &amp;lt;.png" in (tmp_path / ".last.svg").read_text("utf-8")
    with pytest.raises(wb.InputError, match="from 0 to 21"):
        widget.position = 22
    widget.close()
    assert next(stream).frame.number == 0
    stream.close()


def test_an_iterator_cannot_be_stepped_through():
    with pytest.raises(wb.InputError, match=r"list\(\.\.\.\)"):
        wb.show(meter().stream(iter(greys(2))))
