"""The widgets need nothing of JupyterLab's own."""

import shutil

from playwright.sync_api import expect

from tests.browser.harness import PREFIX, ROOT, SLOW_START, Tab, serving


def test_the_explorer_page_works_in_voila(browser, tmp_path):
    shutil.copyfile(ROOT / "notebooks" / "explorer.ipynb", tmp_path / "app.ipynb")
    elsewhere = ROOT / "workbench" / "samples" / "data" / "denoiser.onnx"
    with serving(tmp_path, "voila", "app.ipynb", "--Voila.ip=127.0.0.1", f"--base_url={PREFIX}") as port:
        tab = Tab(browser)
        # Voilà's own page links an icon font, which no widget of ours uses. It is answered here, with nothing.
        tab.page.route("**/@fortawesome/fontawesome-free@*/css/*", lambda route: route.fulfill(content_type="text/css"))
        tab.page.goto(f"http://127.0.0.1:{port}{PREFIX}")
        tab.page.get_by_label("Path, or hf://owner/name").press_sequentially(f"{elsewhere}\n")
        expect(tab.page.get_by_role("alert")).to_contain_text("only the files in its own folder")
        tab.page.get_by_text("Digit classifier").click()
        tab.page.locator(".wb-primary:visible").click()
        expect(tab.page.locator("body")).not_to_contain_text("import workbench")
        tab.page.locator(".wb-box", has_text="Conv").first.click()
        expect(tab.page.locator(".wb-panes > :visible")).to_contain_text("float32[1,16,28,28]")
        tab.forgive(SLOW_START)
        assert not tab.problems
        tab.page.close()
