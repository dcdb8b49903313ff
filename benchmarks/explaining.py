"""The time of a Grad-CAM heat map of ResNet-50, in runs of the model. Both models come from huggingface.co.

    python -m benchmarks.explaining [--peer]

With `--peer`, it gives the correlation of the heat maps of ResNet-50 and ViT-base with pytorch-grad-cam's instead. That
needs the extra `torch` and the package grad-cam.
"""

import sys

import numpy as np

import workbench as wb
from benchmarks.timing import least_times

RESNET = "microsoft/resnet-50"
VIT = "google/vit-base-patch16-224"
MOST_RUNS = 3
LEAST_CORRELATION = 0.99


def time_it():
    model = wb.load(f"hf://{RESNET}")
    image = wb.samples.photo()
    worst = 0
    for threads in (1, None):
        pipeline = wb.Pipeline(model, threads=threads)
        feeds = pipeline.preprocess(image).feeds
        times = least_times(
            {
                "run": lambda pipeline=pipeline, feeds=feeds: pipeline.session.run(feeds),
                "heat map": lambda pipeline=pipeline: pipeline.explain(image),
                "input gradient": lambda pipeline=pipeline, feeds=feeds: pipeline.session.gradients(feeds, 0, 0),
            }
        )
        figures = (
            f"{name} {seconds * 1e3:.1f} ms ({seconds / times['run']:.2f} runs)" for name, seconds in times.items()
        )
        print(f"threads={pipeline.session.threads}: {', '.join(figures)}")
        worst = max(worst, times["heat map"] / times["run"])
    return worst >= MOST_RUNS


def compare_with_peer():
    import torch
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
    from transformers import AutoModelForImageClassification

    def patches(tokens):
        return tokens[:, 1:].unflatten(1, (14, 14)).permute(0, 3, 1, 2)

    least = 1
    for name, ending, reshape in (RESNET, "encoder.stages.3", None), (VIT, "11.layernorm_before", patches):
        pipeline = wb.Pipeline(wb.load(f"hf://{name}"), fit="stretch")
        image = pipeline(wb.samples.photo()).received  # of the input's size, as the peer's maps are
        module = AutoModelForImageClassification.from_pretrained(name).eval()
        module.register_forward_hook(lambda _module, _inputs, result: result.logits)
        [layer] = [part for path, part in module.named_modules() if path.endswith(ending)]
        with GradCAM(module, [layer], reshape) as peer:
            for target in pipeline(image).top(3):
                ours = pipeline.explain(image, target)
                [theirs] = peer(torch.tensor(ours.tensor), [ClassifierOutputTarget(target.class_index)])
                correlation = np.corrcoef(ours.heat.ravel(), theirs.ravel())[0, 1]
                print(f"{name} at {ours.heat_source.layer}, {target.label}: {correlation:.6f}")
                least = min(least, correlation)
    return not least >= LEAST_CORRELATION


if __name__ == "__main__":
    sys.exit(compare_with_peer() if "--peer" in sys.argv else time_it())
