import pytest

from workbench.delimited import split_rows


def names_a_picture(row):
    return row.cells[0].endswith(".png")


def cells(text, **options):
    return [list(row.cells) for row in split_rows(text, names_a_picture, **options)]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_the_delimiter_is_the_one_that_gives_the_expected_rows(delimiter):
    text = 'A title, with; all|of them\na.png @ "x, y; z" \n\nb.png@\n'.replace("@", delimiter)
    assert cells(text)[1:] == [["a.png", "x, y; z"], [""], ["b.png", ""]]


def test_a_stated_delimiter_is_obeyed_and_lines_keep_their_numbers():
    rows = split_rows('sep=:\n# a comment\na.png:"two\nlines"\nb.png:c,d', names_a_picture)
    assert rows == [(3, ["a.png", "two\nlines"]), (5, ["b.png", "c,d"])]


@pytest.mark.parametrize(
    ("written", "meant"),
    [('"b', '"b'), ('"Hi" there', '"Hi" there'), ('5" nail', '5" nail'), ('"5"" nail"', '5" nail'), ('""', "")],
)
def test_quotes_count_only_around_a_whole_cell(written, meant):
    assert cells(f'a.png,{written}\nb.png,"c"\n') == [["a.png", meant], ["b.png", "c"]]


def test_two_stray_quotes_swallow_no_rows():
    with pytest.raises(ValueError, match=r"quote in line 1 .* 'b.png,c'"):
        cells('a.png,"b\nb.png,c\nc.png,d"\n')


def test_lines_with_no_delimiter_are_split_by_the_caller():
    assert cells("a.png red, ripe\n", split_line=lambda line: line.split(" ", 1)) == [["a.png", "red, ripe"]]
