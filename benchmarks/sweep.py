"""How many families of models load from PyTorch and agree with it, and why the others do not. Needs the extra `torch`.

    python -m benchmarks.sweep [WORD...]

Each result is kept in the user's cache folder as it comes, so a stopped sweep goes on where it was. Words choose
families by name, and run those again.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import platformdirs
import torch

import workbench as wb
from benchmarks.families import FAMILIES
from workbench.formats.pytorch.calls import results

RESULTS = Path(platformdirs.user_cache_dir("nn-workbench"), "sweep")
TOLERANCE = 1e-3  # of the spread of an output's values
OTHER_BATCH = 3  # which no export is made with


def enliven(module, x):
    """Fresh models often start with zeros or tiny scales in a branch, which would hide a fault in it."""
    for name, weight in module.named_parameters():
        if weight.ndim == 1 or not weight.any():
            weight.normal_(0 if name.endswith("bias") else 0.7, 0.05)
        elif name.endswith("weight"):
            weight.normal_(0, weight[0].numel() ** -0.5)
    for part in module.modules():
        if isinstance(part, torch.nn.modules.batchnorm._BatchNorm):
            part.momentum = 1
            part.training = True
    module(torch.randn(8, *x.shape[1:]))
    return module.eval()


def error(session, module, x):
    """The largest difference in any output, as a share of the spread of its values."""
    wanted = [tensor.double().numpy() for tensor in results(module(x)).values()]
    got = session.run(x.numpy())
    if [each.shape for each in wanted] != [each.shape for each in got]:
        return float("inf")
    shares = [
        np.abs(ours - theirs).max() / (np.ptp(theirs) or 1)
        for ours, theirs in zip(got, wanted, strict=True)
        if ours.size
    ]
    return float(np.max(shares))


@torch.no_grad()
def try_family(build, side):
    torch.manual_seed(0)
    x = torch.randn(1, 3, side, side)
    module = enliven(build().eval(), x)
    try:
        model = wb.load(module, example=x)
        session = model.compile()
        is_open = model.inputs[0].shape[0] is None
        batches = [1, OTHER_BATCH] if is_open else [1]
        worst = float(np.max([error(session, module, torch.randn(batch, *x.shape[1:])) for batch in batches]))
    except wb.WorkbenchError as problem:
        return {"verdict": "fails", "note": " ".join(str(problem).split())}
    slow = Counter(step.kernel for step in session.plan.steps if step.backend != "cpu")
    notes = [
        f"error {worst:.0e}",
        *([] if is_open else ["fixed batch"]),
        *([f"not on cpu: {dict(slow)}"] if slow else []),
    ]
    return {"verdict": "agrees" if worst < TOLERANCE else "differs", "open": is_open, "note": "; ".join(notes)}


def main(words):
    for name, entry in FAMILIES.items():
        path = RESULTS / f"{name}.json"
        if words and not any(word in name for word in words):
            continue
        if words or not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(try_family(*entry)))
        result = json.loads(path.read_text())
        print(f"{name:30} {result['verdict']:8} {result['note']}", flush=True)
    paths = (RESULTS / f"{name}.json" for name in FAMILIES)
    done = [json.loads(path.read_text()) for path in paths if path.exists()]
    verdicts = Counter(result["verdict"] for result in done)
    open_batches = sum(result.get("open", False) for result in done)
    print(f"{len(done)} of {len(FAMILIES)} families tried: {dict(verdicts)}; {open_batches} keep the batch open")
    return verdicts["agrees"] < len(done)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
