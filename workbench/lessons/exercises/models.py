"""Exercises on feeding, rewriting and extending models."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench import ops, samples
from workbench.lessons.exercises.judging import close, expect, judge, noise, numbers
from workbench.model import Model
from workbench.passes import optimise
from workbench.tensors.types import Array
from workbench.vision.pipeline import Pipeline


@judge
def noise_level(level: Any, x: Array) -> str:
    mine = numbers(level)
    truth = 255 * (x - samples.denoiser().compile().run(x)[0]).std()
    expect(not close(mine * 255, truth, 0.02), "That is on the tensor's scale, from 0 to 1. A photo has 255 levels.")
    expect(close(mine, truth, 0.02), f"{mine:.3g} is not it. Trace the node just before Sub, and take its .std().")
    return f"It finds {truth:.1f}, though nobody told it how much there was. Clipping to 0..255 hid some of the noise."


@judge
def feed_tflite(tensor: Any, x: Array) -> str:
    model = samples.digit_classifier("tflite")
    mine = numbers(tensor, (len(x), *np.array(model.inputs[0].shape)[1:].tolist()))
    scores = model.compile().run(mine.astype(np.float32))[0]
    truth = samples.digit_classifier().compile().run(x)[0]
    expect(
        close(mine, np.moveaxis(x, 1, -1)),
        "The shape fits, but the model sees another picture. Did rows and columns change places?",
    )
    return (
        f"The probabilities differ by at most {np.abs(scores - truth).max():.1g}, as this file's weights are float16."
    )


@judge
def fold_the_norm(function: Callable[..., Any]) -> str:
    x = noise(1, 4, 5, 5)
    weights = noise(4, 4, 3, 3)
    (scale, bias, mean) = noise(3, 4)
    conv = ops.Conv((1, 1), (1, 1), "same_upper")
    variance = np.exp(noise(4))
    truth = ops.BatchNorm(1e-5).evaluate(conv.evaluate(x, weights), scale, bias, mean, variance)
    pair = function(weights.copy(), scale.copy(), bias.copy(), mean.copy(), variance.copy())
    expect(isinstance(pair, tuple) and len(pair) == 2, "Return two arrays: the new weights, and the new bias.")
    mine = conv.evaluate(x, numbers(pair[0], weights.shape), numbers(pair[1], (4,)))
    varying = (y - y.mean((2, 3), keepdims=True) for y in (mine, truth))
    expect(
        close(next(varying), next(varying), 1e-3),
        "The weights are off. Each filter, along axis 0, has a factor of its own.",
    )
    expect(
        close(mine, truth, 1e-3), "The weights are right, and the bias is off. The mean is scaled by that factor too."
    )
    return "One Conv now gives the same numbers as two nodes did, and the normalisation costs nothing at run time."


@judge
def block_the_fold(model: Any) -> str:
    expect(isinstance(model, Model), f"The answer is a model, from b.build, and yours is a {type(model).__name__}.")
    kinds = {type(node.op) for node in model.graph.nodes}
    expect({ops.Conv, ops.BatchNorm} <= kinds, "Keep both the convolution and the normalisation.")
    notes = [note for node in optimise(model.graph).nodes for note in node.notes if "not folded" in note]
    expect(
        notes, "Nothing was passed over. Folding does away with the convolution's own result, so who might miss that?"
    )
    return f"The pass left this note: {notes[0]}."


@judge
def mend_the_pipeline(pipeline: Any) -> str:
    expect(isinstance(pipeline, Pipeline), f"The answer is a pipeline, and yours is a {type(pipeline).__name__}.")
    images, labels = (part[:100] for part in samples.digits())
    predictions = [pipeline(image) for image in images]
    right = sum(each.values[0].argmax() == label for each, label in zip(predictions, labels, strict=True))
    low = predictions[0].tensor.min()
    high = predictions[0].tensor.max()
    expect(right >= 97, f"It reads {right} of 100 digits. The model receives numbers from {low:.3g} to {high:.3g}.")
    return f"It reads {right} of 100 digits, with the same weights as before."


@judge
def decode_with_doubt(function: Callable[..., Any]) -> str:
    pipeline = Pipeline(samples.digit_classifier(), decode=function)
    digits = samples.digits().images
    doubted = 0
    for image in [*digits[:10], *np.maximum(digits[:10], digits[11:21])]:
        prediction: Any = pipeline(image)
        scores = prediction.values[0][0]
        truth = int(scores.argmax()) if scores.max() >= 0.9 else None
        doubted += truth is None
        found = f"The likeliest digit is {scores.argmax()}, at {scores.max():.0%}"
        expect(prediction.value == truth, f"{found}, so the answer is {truth}, and yours is {prediction.value!r}.")
    return f"Of ten digits and ten scribbles, it doubts {doubted}. A confident model can still be wrong."


@judge
def lower_an_operator(model: Any) -> str:
    expect(isinstance(model, Model), f"The answer is a model, and yours is a {type(model).__name__}.")
    foreign = [node.op for node in model.graph.nodes if isinstance(node.op, ops.Foreign)]
    expect(not foreign, "The operator is still unknown. A lowering only applies to models that are loaded after it.")
    x = 3 * noise(*(size or 1 for size in model.inputs[0].shape or ()))
    mine = numbers(model.compile().run(x)[0], x.shape)
    expect(
        close(mine, x / (1 + np.abs(x))),
        f"It runs, but {x.flat[0]:.3g} becomes {mine.flat[0]:.3g}, and not x / (1 + |x|).",
    )
    return "It runs on the same kernels as everything else, and model.save would write it as standard ONNX."
