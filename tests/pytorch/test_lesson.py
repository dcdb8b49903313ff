from nbformat.v4 import new_code_cell

from tests.project.test_notebooks import ROOT, cells_of, execute, tagged


def test_the_marked_section_of_lesson_8_exports_a_module_and_finds_the_changed_layer(tmp_path):
    cells = cells_of(ROOT / "notebooks" / "08-your-own.ipynb", "code")
    chosen = [*cells[:2], *(cell for cell in cells if tagged(cell, "needs-torch"))]
    ran = execute([new_code_cell(cell.source) for cell in chosen], tmp_path)
    outputs = [out for cell in ran for out in cell.outputs if out.output_type == "stream"]
    assert {out.name for out in outputs} == {"stdout"}
    printed = "".join(out.text for out in outputs)
    before, after = printed.split("After the change:")
    assert "skipped" not in printed
    assert "As exported: No layer differs" in before
    assert "The first difference is in '1' (BatchNorm2d)" in after and "epsilon" in after
