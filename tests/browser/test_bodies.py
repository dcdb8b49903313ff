"""Branches and loops in the explorer, in JupyterLab."""

from playwright.sync_api import expect


def test_a_loop_unfolds_and_its_steps_and_tensors_are_linked(lab):
    feeds = "{'x': nested.X, 'count': np.array(3)}"
    widget = lab.show(f"from tests.graph_view import nested\nw = wb.explore(nested.loop(), {feeds}); w")
    graph = widget.locator(".wb-graph")
    graph.locator(".wb-canvas").press("[")
    expect(graph.locator(".wb-block")).to_contain_text("3 turns")
    graph.locator(".wb-block").click(modifiers=["Shift"])
    expect(widget.locator(".wb-panel:visible")).to_contain_text("Carried from turn to turn")
    expect(widget.locator(".wb-detail")).to_contain_text("Loop · 3 turns")

    graph.locator(".wb-canvas").press("/")
    lab.page.keyboard.type("p_node")
    lab.page.keyboard.press("Enter")
    expect(graph.locator('.wb-box.wb-selected[data-tip="p_node"]')).to_be_in_viewport()
    expect(widget.locator(".wb-detail")).to_contain_text("over 3 turns")
    widget.get_by_role("button", name="Values").click()
    expect(widget.locator(".wb-remark")).to_contain_text("Stacked over 3 turns of 'y_node'")
