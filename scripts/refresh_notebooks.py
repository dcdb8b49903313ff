"""Run notebooks and save them in place, with a small picture for each view: `make notebooks`.

A widget needs a live kernel, so what is saved is its picture alone. A code host shows that, and so does JupyterLab
until the cell is run.
"""

import argparse
import io
from base64 import b64decode, b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from PIL import Image

WIDGET = "application/vnd.jupyter.widget-view+json"
DIAGRAM_COLOURS = 10_000  # with its smoothed edges, a diagram has fewer than this; a photo has more
DIAGRAM_BYTES = 80_000


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:  # for the files that a lesson writes
        resources = {"metadata": {"path": folder}}
        options = {"store_widget_state": False, "record_timing": False, "coalesce_streams": True}
        NotebookClient(notebook, resources=resources, **options).execute()
    notebook.metadata.language_info = {"name": "python"}  # the rest describes this machine
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [_static(output) for output in cell.outputs if not _is_passing(output)]
    nbformat.write(notebook, path)
    print(f"{path}: {path.stat().st_size / 1000:.0f} kB")


def _is_passing(output: nbformat.NotebookNode) -> bool:
    """A live widget, a progress bar, or the empty place of a note that has been taken away."""
    data = output.get("data", {})
    is_bar = "<progress" in data.get("text/html", "")
    return output.get("name") == "stderr" or data == {"text/html": ""} or WIDGET in data or is_bar


def _static(output: nbformat.NotebookNode) -> nbformat.NotebookNode:
    if "image/png" in output.get("data", {}):
        kind, content = _compressed(b64decode(output.data["image/png"]), output.metadata["image/png"]["width"])
        output.data = {kind: b64encode(content).decode(), "text/plain": output.data["text/plain"]}
        output.metadata = {kind: output.metadata["image/png"]}
    return output


def _compressed(png: bytes, width: int) -> tuple[str, bytes]:
    """A palette suits a diagram. A photo becomes a JPEG, with no more pixels than the `width` at which it shows."""
    image, diagram, photo = Image.open(io.BytesIO(png)).convert("RGB"), io.BytesIO(), io.BytesIO()
    image.quantize(128, Image.Quantize.FASTOCTREE).save(diagram, "PNG", optimize=True)
    if image.getcolors(DIAGRAM_COLOURS) and diagram.tell() < DIAGRAM_BYTES:
        return "image/png", diagram.getvalue()
    image.thumbnail((width, image.height), Image.Resampling.LANCZOS)
    image.save(photo, "JPEG", quality=75, subsampling=0, optimize=True)
    return "image/jpeg", photo.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    for each in parser.parse_args().notebooks:
        refresh(each)
