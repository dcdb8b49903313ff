"""Trained models by their names on the hub, with no options. Their exports are kept in the user's cache."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import workbench as wb
from tests.project.test_docs import WITH_PYTORCH, run_page


def test_detr_finds_both_dogs_and_loads_again_without_pytorch(hub, corpus):
    name = "hf://facebook/detr-resnet-50"
    photo = Image.open(corpus / "images" / "pets.jpg")
    boxes = wb.Pipeline(wb.load(name))(photo).boxes
    processor = transformers.AutoImageProcessor.from_pretrained(name.removeprefix("hf://"))
    with torch.no_grad():
        module = transformers.AutoModelForObjectDetection.from_pretrained(name.removeprefix("hf://"))
        outputs = module(**processor(photo, return_tensors="pt"))
    [wanted] = processor.post_process_object_detection(outputs, target_sizes=[photo.size[::-1]])
    assert [box.label for box in boxes] == ["dog", "dog"]
    np.testing.assert_allclose(sorted(tuple(box.corners) for box in boxes), sorted(wanted["boxes"].tolist()), atol=1)
    script = f"import sys, workbench; workbench.load({name!r}); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_dinov2_gives_an_embedding(hub, corpus):
    name = "facebook/dinov2-small"
    photo = Image.open(corpus / "images" / "pets.jpg")
    embedding = wb.Pipeline(wb.load(f"hf://{name}"))(photo)
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(photo, return_tensors="pt")
    with torch.no_grad():
        [wanted] = transformers.AutoModel.from_pretrained(name)(**inputs).pooler_output.numpy()
    assert np.linalg.norm(embedding.vector - wanted) < 0.01 * np.linalg.norm(wanted)
    assert embedding.patches.shape == (16, 16, 384)


@pytest.mark.parametrize("name", WITH_PYTORCH)
def test_the_manuals_code_runs(name, tmp_path, request, monkeypatch):
    """It is in this file, whose tests share a worker, so that it finds their exports in the cache."""
    run_page(name, tmp_path, request, monkeypatch)
