"""Exercises on feeding, rewriting and extending models."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench import ops, samples
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.lessons.exercises.judging import (
    Function,
    close,
    expect,
    expect_close,
    judge,
    kind_of,
    noise,
    noting,
    numbers,
    pair,
    slip,
)
from workbench.model import Model
from workbench.passes import optimise
from workbench.tensors.types import FLOAT32, Array, TensorType
from workbench.vision.pipeline import Pipeline


@judge
def noise_level(level: Any, x: Array) -> str:
    expect(
        not isinstance(level, dict), "trace gives a dict. Take the tensor out of it by its name, and then its .std()."
    )
    mine = numbers(level, shapes={x.shape: "That is a whole tensor. Take its .std()."})
    denoised = samples.denoiser().compile().run(x)[0]
    truth = 255 * (x - denoised).std()
    slips = {
        "That is on the tensor's scale, where white is 1. In levels, white is 255.": truth / 255,
        "That is the spread of a whole picture. The noise is what Sub takes away from it.": 255 * x.std(),
        "That is the spread of the result. The noise is what Sub takes away to get it.": 255 * denoised.std(),
    }
    hint = slip(mine, slips, 0.01) or "Trace the Conv node just before Sub, and take the .std() of that tensor."
    expect(abs(mine - truth) < 0.6, f"{mine:.3g} is not it. {hint}")  # so that it may be rounded
    return f"It finds {truth:.1f}, though nobody told it how much there was. Clipping to 0..255 hid some of the noise."


@judge
def feed_tflite(tensor: Any, x: Array) -> str:
    truth = np.moveaxis(x, 1, -1)
    mine = numbers(tensor, truth.shape, {x.shape: "This model wants the channels on the last axis."})
    slips = {"Rows and columns have changed places.": truth.swapaxes(1, 2), "White must stay 1.": 255 * truth}
    expect_close(mine, truth, "The shape fits, but the model sees other pictures.", slips)
    scores = samples.digit_classifier("tflite").compile().run(mine.astype(np.float32))[0]
    difference = np.abs(scores - samples.digit_classifier().compile().run(x)[0]).max()
    return f"The probabilities differ by at most {difference:.1g}, as this file keeps its weights in only 16 bits."


@judge
def fold_the_norm(function: Function) -> str:
    x = noise(1, 4, 5, 5)
    weights = noise(4, 4, 3, 3)
    scale, bias, mean = noise(3, 4)
    conv = ops.Conv((1, 1), (1, 1), "same_upper")
    for variance in np.exp(noise(4)), np.full(4, 1e-5, np.float32):
        answer = function(*(each.copy() for each in (weights, scale, bias, mean, variance)))
        first, second = pair(answer, "the new weights and the new bias")
        new_weights = numbers(first, weights.shape, {(4,): "Return the weights first."})
        new_bias = numbers(second, (4,))
        mine = conv.evaluate(x, new_weights.astype(np.float32), new_bias.astype(np.float32))
        truth = ops.BatchNorm(1e-5).evaluate(conv.evaluate(x, weights), scale, bias, mean, variance)
        if close(mine, truth, 1e-3):
            continue
        factor = scale / np.sqrt(variance + 1e-5)
        factors = {
            "The square root is missing.": scale / (variance + 1e-5),
            "The 1e-5 is missing. It matters where the variance is tiny.": scale / np.sqrt(variance),
            "Dividing by the square root is missing.": scale,
            "The scale is missing.": factor / scale,
        }
        slips = {hint: weights * each[:, None, None, None] for hint, each in factors.items()}
        slips["Each filter has a factor of its own, and the filters lie along axis 0."] = (
            weights * factor[:, None, None]
        )
        expect_close(new_weights, weights * factor[:, None, None, None], "The weights are off.", slips, 1e-3)
        slips = {"The mean is scaled by the same factor.": bias - mean, "The mean belongs in it too.": bias}
        hint = slip(new_bias, slips) or "What does the formula give for y = 0?"
        raise AssertionError(f"The weights are right, and the bias is off. {hint}")
    return "One Conv now gives the same numbers as two nodes did, and the normalisation costs nothing at run time."


@judge
def block_the_fold(model: Any) -> str:
    expect(isinstance(model, Model), f"The answer is a model, from b.build, and yours is {kind_of(model)}.")
    graph = model.graph.cut(model.source.outputs)
    norms = [node for node in graph.nodes if isinstance(node.op, ops.BatchNorm)]
    expect(norms, "The model's outputs must still need the normalisation.")
    before = [node.inputs[0].producer for node in norms]
    expect(
        any(node and isinstance(node.op, ops.Conv) for node in before),
        "The normalisation must read the convolution's result, with nothing between the two.",
    )
    notes = [note for node in optimise(graph).nodes for note in node.notes if "not folded" in note]
    expect(notes, "It can still be folded. Folding does away with `convolved`, so what if something else needed that?")
    return f"The pass left this note: {notes[0]}."


@judge
def mend_the_pipeline(pipeline: Any, model: Model) -> str:
    expect(isinstance(pipeline, Pipeline), f"The answer is a pipeline, and yours is {kind_of(pipeline)}.")
    is_same_model = [x.name for x in pipeline.model.inputs] == [x.name for x in model.inputs]
    expect(is_same_model, "That pipeline runs another model. Keep `model`, and change what it is fed.")
    images, labels = (part[:100] for part in samples.digits())
    predictions = [pipeline(image) for image in images]
    right = sum(each.values[0].argmax() == label for each, label in zip(predictions, labels, strict=True))
    fed = f"The model receives numbers from {predictions[0].tensor.min():.4g} to {predictions[0].tensor.max():.4g}."
    expect(right >= 97, f"It reads {right} of 100 digits. {fed}")
    return f"It reads {right} of 100 digits, with the same weights as before. {fed} It was made for 0 to 4095."


@judge
def decode_with_doubt(function: Function) -> str:
    pipeline = Pipeline(samples.digit_classifier(), decode=lambda raw: raw)
    digits = samples.digits().images
    raw = pipeline(digits[0])
    for digit, probability in (7, 0.99), (3, 0.4), (0, 0.97), (4, 0.89), (9, 0.91):
        scores = np.full((1, 10), (1 - probability) / 9, np.float32)
        scores[0, digit] = probability
        mine = function(replace(raw, values=(scores,), outputs=dict.fromkeys(raw.outputs, scores)))
        truth = digit if probability >= 0.9 else None
        expect(
            mine is None or (isinstance(mine, int | float | np.number) and not isinstance(mine, bool)),
            f"The answer is a digit as one number, or None, and yours is {mine!r:.60}.",
        )
        found = f"The likeliest digit is {digit}, at {probability:.0%}"
        expect(mine == truth, f"{found}, so the answer is {truth}, and yours is {mine}.")
    doubted = sum(function(pipeline(image)) is None for image in np.maximum(digits[:10], digits[11:21]))
    return f"Of ten scribbles, each made of two digits, it doubts {doubted}. A confident model can still be wrong."


@judge
def lower_an_operator(function: Function) -> str:
    x = np.array([[-3, -0.5, 0, 0.25, 2, 9]], np.float32)
    b = GraphBuilder()
    start = Value(TensorType(FLOAT32, x.shape))
    how = "x only stands for a tensor, so NumPy and + - * / cannot work on it. Each step is b.add(ops.Name(), inputs)."
    with noting(how):
        end = function(b, {}, start)
    expect(isinstance(end, Value), f"Return what the last b.add gives. Yours returned {kind_of(end)}.")
    arrays: dict[Value, Any] = {start: x}
    for node in b.nodes:
        inputs = [np.asarray(arrays.get(each, each.data)) for each in node.inputs]
        results = node.op.apply(inputs, [y.dtype for y in node.outputs])
        arrays.update(zip(node.outputs, results, strict=True))
    mine = numbers(arrays.get(end, end.data), x.shape)
    truth = x / (1 + np.abs(x))
    slips = {"The Abs is missing.": x / (1 + x), "The Div is missing.": 1 + np.abs(x)}
    finding = f"It runs, but {x[0, 0]:g} becomes {mine[0, 0]:.3g} and {x[0, 4]:g} becomes {mine[0, 4]:.3g}."
    expect_close(mine, truth, f"{finding} They should become {truth[0, 0]:.3g} and {truth[0, 4]:.3g}.", slips)
    return "Once it is registered, it runs on the same kernels as everything else, and can be saved as standard ONNX."
