"""Today's vision architectures beside ONNX Runtime and OpenVINO. Needs the `test` and `torch` extras.

    python -m benchmarks.architectures [--threads N] [--others] [WORD...]

PyTorch's own exporter writes each once, into the user's cache folder, and all three runtimes get that same file. The
weights are random, which changes no time. `--others` races ten more, on which the runtime has never been tuned.
"""

import argparse
import os
import subprocess
import sys
from statistics import geometric_mean

os.environ["HF_HUB_OFFLINE"] = "1"  # every network is built from its library's own settings

import platformdirs

from benchmarks.speed import race

FOLDER = platformdirs.user_cache_path("nn-workbench") / "architectures"

# A timm model's name, with the side of its picture.
FROM_TIMM = {
    "convnext_tiny": 224,
    "efficientnet_b0": 224,
    "mobilenetv4_conv_small": 224,
    "mobilevit_s": 256,
    "swin_tiny_patch4_window7_224": 224,
    "deit_tiny_patch16_224": 224,
}
# A transformers class, its settings' class, the settings that differ from those, and the side of its picture.
SMALL_VIT = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518}
FROM_TRANSFORMERS = {
    "dinov2_small": ("Dinov2Model", "Dinov2Config", SMALL_VIT, 448),
    "detr": ("DetrForObjectDetection", "DetrConfig", {}, 512),
    "segformer_b0": ("SegformerForSemanticSegmentation", "SegformerConfig", {"num_labels": 150}, 512),
    "depth_anything": ("DepthAnythingForDepthEstimation", "DepthAnythingConfig", {}, 266),
}
OTHERS = {
    "tiny_vit_5m_224": 224,
    "coat_lite_tiny": 224,
    "davit_tiny": 224,
    "mambaout_femto": 224,
    "rexnet_100": 224,
    "inception_next_atto": 224,
    "twins_pcpvt_small": 224,
    "focalnet_tiny_srf": 224,
    "gcvit_xxtiny": 224,
    "hgnetv2_b0": 224,
}


def export(name):
    import timm
    import torch
    import transformers

    torch.manual_seed(0)
    if name in FROM_TRANSFORMERS:
        kind, settings, changes, side = FROM_TRANSFORMERS[name]
        module = getattr(transformers, kind)(getattr(transformers, settings)(**changes))
    else:
        module, side = timm.create_model(name), (FROM_TIMM | OTHERS)[name]
    partial = FOLDER / f"{name}.partial"
    with torch.no_grad():
        torch.onnx.export(module.eval(), (torch.rand(1, 3, side, side),), partial, external_data=False, verbose=False)
    partial.rename(FOLDER / f"{name}.onnx")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--others", action="store_true")
    parser.add_argument("--export", action="store_true", help="only write the files")
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()
    known = OTHERS if arguments.others else FROM_TIMM | FROM_TRANSFORMERS
    names = [name for name in known if any(word in name for word in arguments.words or [""])]
    missing = [name for name in names if not (FOLDER / f"{name}.onnx").exists()]
    if arguments.export:
        FOLDER.mkdir(parents=True, exist_ok=True)
        for name in missing:
            export(name)
        return
    if missing:  # in another process, so that PyTorch's threads take no part in the race
        subprocess.run([sys.executable, "-m", "benchmarks.architectures", "--export", *sys.argv[1:]], check=True)
    ratios = {name: race(FOLDER / f"{name}.onnx", arguments.threads) for name in names}
    worst = min(ratios, key=ratios.get)
    print(f"geometric mean {geometric_mean(ratios.values()):.2f}x; worst {worst} {ratios[worst]:.2f}x")


if __name__ == "__main__":
    main()
