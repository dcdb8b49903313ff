import json

import pytest

import workbench as wb
from workbench.vision.labels import numbering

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
        "{0: cat, 1: no, 2: 'café, bar'}",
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


ROWS = [(2, "bird"), (0, "cat"), (1, "dog")]  # sorted by name, as a spreadsheet's user leaves them


@pytest.mark.parametrize("ending", ["csv", "txt"])
@pytest.mark.parametrize(
    ("heading", "row"),
    [
        *[
            (heading, "{0},{1}")
            for heading in (
                "category_id,name",
                "class_idx,class_name",
                "label_index,label",
                "label,name",
                "Label,Description",
                "ClassId,SignName",
                "class_id,species",
                "Nummer,Tier",
                "编号,名称",
                ",0",
                ",species",
                "0,1",
                "",
            )
        ],
        ("name,id", "{1},{0}"),
        ("species;code", "{1};{0}"),
        ("", "{1}\t{0}"),
        ("Animals\n\nTier|Nummer", "{1}|{0}"),
        (",label,name", "{2},{0},{1}"),
        ("id,kingdom,species,images", "{0},animal,{1},{2}"),
        ("index,id,name", "{0},4721{2},{1}"),
        ("name,r,g,b,value", "{1},{2},0,255,{0}"),
        ("index,mid,display_name", "{0},/m/0{2},{1}"),
        ("", "{0},n0144076{2},{1}"),
        ("", "{0} - {1}"),
        ("", "{0}-{1}"),
        ("", "{0}. {1}"),
        ("", "[{0}] {1}"),
        ("", "{0} -> {1}"),
        ("", "{1} {0}"),
        ("", "{1}: {0}"),
        ("", "{1} = {0}"),
        ("id name", "{0} {1}"),
        ("Animals", "{0}: {1}"),
        ("# by hand", "{0} {1}"),
        ("", "n0144076{2} {0} {1}"),
        ("# a comment", "item: {{ id: {0} name: '{1}' keypoints {{ id: 7 label: 'eye' }} }}"),
        ("", 'item {{ name: "/m/{2}" label: {0} display_name: "{1}" }}'),
    ],
)
def test_class_numbers_are_obeyed_under_any_heading_and_in_any_column(read, heading, row, ending):
    lines = [heading, *(row.format(number, name, place) for place, (number, name) in enumerate(ROWS))]
    assert read("\n".join(filter(None, lines)), f"labels.{ending}") == ["cat", "dog", "bird"]


@pytest.mark.parametrize(
    "document",
    [
        [{"class_id": number, "name": name} for number, name in ROWS],
        [{"tier": name, "nummer": str(number), "colour": [1, 2, 3]} for number, name in ROWS],
        [{number: name} for number, name in ROWS],
        ROWS,
        [(name, number) for number, name in ROWS],
        {name: {"id": number} for number, name in ROWS},
        {number: {"Name": name} for number, name in ROWS},
        {"names": ["bird", "cat", "dog"], "ids": [2, 0, 1]},
        {"label2id": {name: number for number, name in ROWS}, "size": 224},
        {"animals": dict(ROWS)},
    ],
)
@pytest.mark.parametrize("write", [json.dumps, repr, "CLASSES = {!r}".format])
def test_class_numbers_are_obeyed_under_any_key(read, document, write):
    assert read(write(document)) == ["cat", "dog", "bird"]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ('{"id2label": {"0": "1", "1": "2", "2": "0"}}', "a.json", ["1", "2", "0"]),
        ('{"label2id": {"0": 1, "1": 2, "2": 0}}', "a.json", ["2", "0", "1"]),
        ('{"30": 1, "120": 0, "50": 2}', "a.json", ["120", "30", "50"]),
        ('{"0": 0, "1": 1}', "a.json", ["0", "1"]),
        ('{"crane": 0, "cat": 1, "crane": 2}', "a.json", ["crane", "cat", "crane"]),
        ("name,id\n0,1\n1,2\n2,0", "a.csv", ["2", "0", "1"]),
        ("0 Class 1\n1 Class 2", "a.txt", ["Class 1", "Class 2"]),
        ("3: cat\n5: dog", "a.txt", ["", "", "", "cat", "", "dog"]),
        ("name,count\ncat,120\ndog,80\nTotal,200", "a.csv", ["cat", "dog"]),
        ("id,name\n0,date\n1,total", "a.csv", ["date", "total"]),
        ("id,name\n0,cat\n1,dog\nTotal,2", "a.csv", ["cat", "dog"]),
        ("id,name\n0,tench, Tinca tinca\n1,dog", "a.csv", ["tench, Tinca tinca", "dog"]),
        ("sky,128,128,128\nroad,128,64,128", "a.csv", ["sky", "road"]),
        ("/m/011k07,Tortoise\n/m/011q46kg,Container", "a.csv", ["Tortoise", "Container"]),
        ("name\nhouse;home\ncat\ndog", "a.csv", ["house;home", "cat", "dog"]),
        ("```\ncat\ndog\n```\n", "a.txt", ["cat", "dog"]),
        ("cat;dog;bird", "a.txt", ["cat", "dog", "bird"]),
        ("# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:128,0,0::", "a.txt", ["background", "cat"]),
        ("{0: \"potter's wheel\", 1: 'jack-o\\'-lantern',}", "a.txt", ["potter's wheel", "jack-o'-lantern"]),
        ("item { id: 1 name: 'a } b' }\n# item { id: 2 name: 'c' }", "a.pbtxt", ["", "a } b"]),
    ],
)
def test_tables_that_could_mislead(read, text, name, expected):
    assert read(text, name) == expected


@pytest.mark.parametrize(
    ("name", "start", "entry", "end"),
    [
        ("a.txt", "", "cat\n", ""),
        ("a.csv", "", "cat,", ""),
        ("a.json", "[", '"cat",', '"dog"]'),
        ("a.txt", "[", "'cat',", "]"),
        ("a.yaml", "names:\n", "- cat\n", ""),
        ("a.pbtxt", "", "item { id: 1 name: 'cat' }", ""),
    ],
)
def test_the_limit_holds_for_every_form(read, name, start, entry, end, monkeypatch):
    assert numbering.MAX_CLASSES == 1_000_000
    monkeypatch.setattr(numbering, "MAX_CLASSES", 100)
    assert read(start + entry * 99 + end, name)[1] == "cat"
    with pytest.raises(wb.InputError, match="limit of 100 classes"):
        read(start + entry * 101 + end, name)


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
        ["class 0", "class 1", "class 2"],
        ["0-2", "3-9", "10-19"],
        ["1 - 5", "6 - 10", "11 - 20"],
        ["4:3", "16:9", "21:9"],
        ["1,000 yen", "5,000 yen", "10,000 yen"],
        ["Boeing 737", "Airbus 320", "Cessna 172"],
        ["date", "name", "id", "total"],
        ["item", "price"],
        ["(VT) round-off, tuck", "(FX) leap (split)"],
        ["tench, Tinca tinca"],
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
        ("Animals\n1 cat\n2 dog", "line 1, 'Animals', has no class number"),
        ("Tier,Nummer\nbird,two\ncat,0\ndog,1", "'Nummer' holds 'two' for 'bird'"),
        ("n/a,bird\n0,cat\n1,dog", "column 1 holds 'n/a' for 'bird'"),
        ("id,name,images\n0,,120\n1,,80", "holds no names"),
        ("0 cat\ndog\n2 bird", "line 2, 'dog', has no class number"),
        ('{"0": 1, "1": 2, "2": 0}', "reads both ways round"),
        ('{"1": 0, "2": 1, "3": 2}', "reads both ways round"),
        ("0,1\n1,2\n2,0\n", "reads both ways round"),
        ("name,id,trainId\nego,0,255\nrail,1,255\nroad,2,0\ncar,3,1", "'id' and column 'trainId' number the classes"),
        ('[{"name": "cat", "legs": 4}, {"name": "hen", "legs": 2}]', "'legs' may hold class numbers or something"),
        ('{"0": "cat", "0": "dog"}', "class 0 is named both"),
        ("item { id: 1 name: 'cat' }\nitem { name: 'dog' }", "item 2 of the label map has no id"),
        ("item { id: 1 name: 'cat' }\nitem { id: 2", "damaged at line 2"),
        ("['cat', print('dog')]", "neither JSON nor a Python list"),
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
