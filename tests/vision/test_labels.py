import pytest

import workbench as wb
from workbench.vision.class_names import match_labels

NAMES = ["cat", "no", "café, bar"]


@pytest.fixture
def read(tmp_path):
    def read(text, name="labels.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return wb.read_labels(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "cat\nno\ncafé, bar",
        "\ufeffcat\r\nno \r\ncafé, bar\r\n\r\n  \r\n",
        "cat\rno\rcafé, bar\r",
        "0 cat\n1 no\n2 café, bar\n",
        "0: cat\n2: café, bar\n\n1: no\n",
        "0\tcat\n1\tno\n2\tcafé, bar\n",
        'index,name\n0,cat\n1,no\n2,"café, bar"\n',
        'My classes;;\n;;\nClass Name;Note;ID\ncat;x;0\nno;;1\n"café, bar";;2\n;;\n',
        "n01440764 cat\nn01443537 no\nn01484850 café, bar\n",
        "0 n01440764 cat\n1 n01443537 no\n2 n01484850 café, bar\n",
        '["cat", "no", "caf\\u00e9, bar"]',
        '{"2": "café, bar", "0": "cat", "1": "no"}',
        '{"0": ["n01", "cat"], "1": ["n02", "no"], "2": ["n03", "café, bar"]}',
        '{"no": 1, "cat": 0, "café, bar": 2}',
        '{\n\t"depths": [3], "id2label": {"0": "cat", "1": "no", "2": "café, bar"}}',
        '{"categories": [{"id": 1, "name": "no"}, {"id": 0, "name": "cat"}, {"id": 2, "name": "café, bar"}]}',
        "{0: 'cat',\n 1: 'no',\n 2: 'café, bar'}",
        "item {\n id: 0\n name: 'cat'\n}\nitem { id: 1 name: 'no' }\n"
        "item { name: '/m/1' id: 2 display_name: \"café, bar\" }",
    ],
)
def test_every_form_gives_the_same_names(read, text):
    assert read(text) == NAMES


@pytest.mark.parametrize(
    "text",
    [
        'cat\nno\n"café, bar"\n',
        '"cat","no","café, bar"\r\n',
        'name\ncat\nno\n"café, bar"\n',
        'sep=;\nMy classes;\n;\nNote;"Label"\nx;cat\n;\n;no\n;café, bar\n',
        '0.0,cat,\n1.0,no,\n2.0,"café, bar",\n,,\n',
        "id;name\n0,00;cat\n1,00;no\n2,00;café, bar\n",
    ],
)
def test_a_spreadsheets_export(read, text):
    assert read(text, "classes.CSV") == NAMES


def test_a_data_sets_yaml(read):
    assert read("path: here\nnames:\n  0: cat\n  1: no\n  2: café, bar\n", "data.YAML") == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["crane", "", "crane"],
        ["0", "1", "2"],
        ["10 cents", "20 euros", "50 pence"],
        ["1 star", "2 stars", "3 stars", "4 stars"],
        ["tench, Tinca tinca", "7 up", "dog"],
        ["[blank]", "a", "b"],
        ["{", '"', " ", "\u2028", "\u3000"],
    ],
)
def test_plain_names_stay_as_they_are(read, names):
    assert read("\n".join(names) + "\n") == names


def test_indices_keep_their_gaps(read):
    assert read("1 person\n2 bicycle\n4 car\n") == ["", "person", "bicycle", "", "car"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:1f\nsize 10472\n", "Git LFS pointer"),
        ("\n<!DOCTYPE html>\n<html>\n<title>labels.txt</title>", "saved web page"),
        ("404: Not Found", "web server's error"),
        ("\n\n", "holds no names"),
        ("cat\ndog".encode("utf-16"), "not UTF-8"),
        ("cat\ndog".encode("utf-16-le"), "not UTF-8"),
        ("café".encode("cp1252"), "not UTF-8"),
        ('["cat",\n "dog"', "line 2"),
        ('{"model_type": "resnet"}', "id2label"),
        ('{"0": "cat", "99999999": "dog"}', "limit"),
        ("Animals\n0 cat\n1 dog", "line 1, 'Animals', has no class number"),
        ("id,name\n", "holds no names"),
        ("id,name\n0.5,cat", "column 'id' holds '0.5'"),
        ("0 a\n1 b\n2 c\n3 d\n3 e", "class 3 is named both 'd' and 'e'"),
    ],
)
def test_bad_files_name_their_cause(read, text, message):
    with pytest.raises(wb.InputError, match=message):
        read(text)


def test_a_missing_file(tmp_path):
    with pytest.raises(wb.InputError, match=r"gone\.txt.*No such file"):
        wb.read_labels(tmp_path / "gone.txt")


def test_counts_that_differ_are_reported():
    thousand = [f"n{index}" for index in range(1000)]
    names, [note] = match_labels(thousand, 1001)
    assert names == ("background", *thousand)
    assert "1001 classes but there are 1000 labels" in note
    names, [note] = match_labels(["background", *thousand], 1000)
    assert names == tuple(thousand)
    assert "left out" in note
    names, [note] = match_labels(["a", "b"], 3)
    assert names == ("a", "b", "class 2")
    assert "may be wrong" in note
    assert match_labels(["a", "b"], 2) == (("a", "b"), [])
