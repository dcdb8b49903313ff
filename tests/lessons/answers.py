"""For each exercise, several right answers, and several slips with a part of the hint that each must get."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np

import workbench as wb
from tests.lessons import kernel_answers as kernels
from workbench.lessons import sabotage

ops = wb.extend.ops
X = wb.samples.digits().images[:8, None] / np.float32(255)


class Answers(NamedTuple):
    right: list
    wrong: list  # of (answer, hint)
    given: dict = {}  # noqa: RUF012


ANSWERS: dict[str, Callable[[], Answers]] = {}


def answers(function):
    ANSWERS[function.__name__.replace("_", " ")] = function
    return function


@cache
def session():
    return wb.samples.digit_classifier().compile({"image": (1, 1, 28, 28)}, threads=2)


@cache
def int8():
    return wb.quantize(wb.samples.digit_classifier(), [X], progress=False)


def comparison(seed):
    models = wb.samples.digit_classifier(), sabotage(int8(), seed)
    return wb.compare(*(model.compile(backends=["reference"]) for model in models), X[:2], progress=False)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@answers
def count_the_work():
    return Answers(
        [lambda f, c, h, w: f * c * h * w * 9, lambda *sizes: 9.0 * np.prod(sizes)],
        [
            (lambda f, c, h, w: f * h * w * 9, "over all the channels"),
            (lambda f, c, h, w: f * c * h * w, "3 x 3 pixels"),
            (lambda f, c, h, w: f * c * h * w * 18, "count as one MAC"),
            (lambda f, c, h, w: f * c * 9, "counts the weights"),
            (lambda f, c, h, w: f + c, r"should be 7560, and yours is 9\.$"),
        ],
    )


@answers
def noise_level():
    x = wb.samples.photo(noise=25)[None, 200:240, 200:240].transpose(0, 3, 1, 2) / np.float32(255)
    traced = wb.samples.denoiser().compile().trace(x, ["head/noise"])
    noise = traced["head/noise"]
    return Answers(
        [noise.std() * 255, round(noise.std() * 255), np.std(255 * noise, ddof=1)],
        [
            (noise.std(), "white is 255"),
            (noise * 255, r"Take its \.std\(\)"),
            (traced, "trace gives a dict"),
            (x.std() * 255, "spread of a whole picture"),
            (100, "100 is not it. Trace"),
        ],
        {"x": x},
    )


@answers
def slowest_step():
    profile = session().profile(X[:1])
    rows = [row for row in profile.by_node() if row["nodes"]]
    return Answers(
        [*rows[0]["nodes"], f" {rows[0]['name']}"],
        [(rows[-1]["name"], "another takes more"), ("Conv", "No step computes"), (rows[0], "yours is a dict")],
        {"profile": profile},
    )


@answers
def move_right():
    right = np.array([[0, 0, 0], [1, 0, 0], [0, 0, 0]])
    return Answers(
        [right, right.tolist(), right.astype(float), tuple(map(tuple, right))],
        [
            (right[:, ::-1], "moves it left"),
            (right.T, "moves it down"),
            (np.roll(right, 1, 1), "where it is"),
            (2 * right, "exact copy"),
            ([1, 0, 0], r"shape \(3, 3\)"),
            ([[0, 0], [1, 0, 0], [0]], "differ in length"),
        ],
    )


@answers
def convolve():
    def sliding(pixel):
        def answer(picture, weights):
            windows = np.lib.stride_tricks.sliding_window_view(picture, weights.shape)
            return [[pixel(window, weights) for window in row] for row in windows]

        return answer

    return Answers(
        [sliding(lambda p, w: (p * w).sum()), sliding(lambda p, w: float(p.ravel() @ w.ravel()))],
        [
            (sliding(lambda p, w: p * w), r"with \.sum\(\)"),
            (sliding(lambda p, w: sum(p * w)), "unlike sum"),
            (sliding(lambda p, w: (p * w).mean()), "not the mean"),
            (sliding(lambda p, w: (p @ w).sum()), "matrix product"),
            (sliding(lambda p, w: (p * w[::-1, ::-1]).sum()), "turns the filter round"),
            (sliding(lambda p, w: (p[:3, :3] * w).sum()), r"It was given: .* \(5, 9\), .* \(2, 4\)"),
        ],
    )


@answers
def output_size():
    return Answers(
        [lambda n, w, s, p: (n + 2 * p - w) // s + 1, lambda n, w, s, p: np.ceil((n + 2 * p - w + 1) / s)],
        [
            (lambda n, w, s, p: (n + p - w) // s + 1, "both ends"),
            (lambda n, w, s, p: (n + 2 * p - w) // s, "first place"),
            (lambda n, w, s, p: (n + 2 * p - w) / s + 1, "divide with //"),
            (lambda n, w, s, p: (n + 2 * p - w + 1) // s, r"13 places, not 12\.$"),
        ],
    )


@answers
def field_size():
    def backwards(layers):
        size = 1
        while layers:
            window, stride = layers.pop()
            size = (size - 1) * stride + window
        return size

    def forwards(layers):
        return 1 + sum((w - 1) * np.prod([s for _, s in layers[:at]]) for at, (w, _) in enumerate(layers))

    return Answers(
        [backwards, forwards],
        [
            (lambda layers: backwards(layers[::-1]), "from the last layer"),
            (lambda layers: sum(w for w, _ in layers), "overlap"),
            (lambda layers: 1 + sum(w - 1 for w, _ in layers), "sees 10 pixels across, not 6"),
        ],
    )


@answers
def byte_offset():
    return Answers(
        [np.dot, lambda i, s: i[0] * s[0] + i[1] * s[1] + i[2] * s[2] + i[3] * s[3]],
        [
            (lambda i, s: 4 * np.dot(i, s), "in bytes already"),
            (lambda i, s: np.dot(i, s) // 4, "counts elements"),
            (lambda i, s: np.array(i) * s, "Add the four up"),
            (lambda i, s: i * s, "TypeError"),
        ],
    )


@answers
def channels_last():
    return Answers(
        [
            lambda x: x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
            lambda x: np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1),
        ],
        [
            (lambda x: x.transpose(0, 2, 3, 1).transpose(0, 3, 1, 2), "they lie as before"),
            (lambda x: x.transpose(0, 2, 3, 1).copy(), "transpose back"),
            (lambda x: x.transpose(0, 2, 3, 1).copy().transpose(0, 2, 3, 1), "another one"),
            (lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape), "Did you reshape"),
            (np.asfortranarray, "is not NHWC"),
        ],
    )


@answers
def cache_lines():
    return Answers(
        [lambda n, s: len({at * s // 64 for at in range(n)}), lambda n, s: min(n, (n - 1) * s // 64 + 1)],
        [
            (lambda n, s: n * s // 64, "touch 2 lines, not 1"),
            (lambda n, s: min(n, -(-n * s // 64)), "48 bytes apart touch 1 line, not 2"),
            (lambda n, s: {at * s // 64 for at in range(n)}, "how many there are"),
        ],
    )


@answers
def feed_tflite():
    return Answers(
        [X.transpose(0, 2, 3, 1), X.reshape(8, 28, 28, 1), X[:, 0, :, :, None].astype(float)],
        [(X, "on the last axis"), (X.swapaxes(1, 3), "changed places"), (255 * X[:, 0, :, :, None], "must stay 1")],
        {"x": X},
    )


@answers
def fold_the_norm():
    def folding(factor=lambda s, v: s / np.sqrt(v + 1e-5), pack=tuple, axes=(-1, 1, 1, 1), scales_mean=True):
        def answer(weights, scale, bias, mean, variance):
            weights *= factor(scale, variance).reshape(axes)
            return pack([weights, bias - mean * (factor(scale, variance) if scales_mean else 1)])

        return answer

    return Answers(
        [folding(), folding(pack=list), folding(lambda s, v: s * (v.astype(float) + 1e-5) ** -0.5)],
        [
            (folding(scales_mean=False), "The mean is scaled"),
            (folding(axes=(-1, 1, 1)), "along axis 0"),
            (folding(lambda s, v: s / (v + 1e-5)), "square root is missing"),
            (folding(lambda s, v: s / np.sqrt(v)), "1e-5 is missing"),
            (folding(pack=lambda both: both[::-1]), "weights first"),
            (folding(pack=lambda both: both[0]), "Return two things"),
        ],
    )


@answers
def block_the_fold():
    b = wb.Builder()
    convolved = b.conv(b.input("x", (1, 1, 2, 2)), [[[[2]]]])
    normalised = b.batch_norm(convolved, [2], [2], [2], [2])
    apart = b.batch_norm(b.relu(convolved), [2], [2], [2], [2])
    return Answers(
        [b.build(normalised + convolved), b.build(normalised, convolved), b.build(normalised, b.relu(convolved))],
        [
            (b.build(normalised), "can still be folded"),
            (b.build(normalised + normalised), "can still be folded"),
            (b.build(convolved), "still need the normalisation"),
            (b.build(apart), "nothing between"),
            (normalised, "The answer is a model"),
        ],
    )


@answers
def reorder_the_loops():
    return Answers(
        [kernels.ikj, kernels.kij, kernels.by_rows, numba.njit(kernels.ikj)],
        [
            (kernels.ijk, r"b\[0, 0\], b\[1, 0\], b\[2, 0\] and so on"),
            (kernels.ijk_by_transpose, "not along a row"),
            (kernels.kji, "down a column of `out`"),
            (kernels.by_numpy, "NumPy chose the order"),
            (lambda a, b, out: np.dot(a, b, out=out), "NumPy chose the order"),
            (kernels.uncleared, "Clear it first"),
            (lambda a, b, out: a @ b, "It is as it was"),
        ],
    )


@answers
def best_tile():
    def best(registers, key=lambda tile: tile[0] * tile[1] / sum(tile)):
        sizes = range(1, registers)
        return max(((r, c) for r in sizes for c in sizes if r * c + c + 1 <= registers), key=key)

    return Answers(
        [best, lambda registers: list(best(registers)), lambda registers: np.array(best(registers), float)],
        [
            (lambda registers: (registers - 2, 1), "another tile does 1.71"),
            (lambda registers: best(registers)[::-1], "wrong way round"),
            (lambda registers: (registers**0.5 - 0.5,) * 2, "whole numbers"),
            (lambda registers: 12, "Return two things"),
        ],
    )


@answers
def fuse_the_tail():
    return Answers(
        [kernels.fused, numba.njit(kernels.bias_first)],
        [
            (kernels.bias_by_row, "Only the first row"),
            (kernels.numpy_on_a_tile, r"(?s)this line: .*np\.maximum.*A tile is not a NumPy array"),
            (kernels.tail_afterwards, "another trip through memory"),
        ],
    )


@answers
def busy_share():
    profile = session().profile(X[:1])
    work, runs = (sum(each.duration_ns for each in profile.events if each.kind == kind) for kind in ("work", "run"))
    share = work / runs / 2
    return Answers(
        [lambda _: share, lambda _: round(share, 2), lambda _: np.float32(share)],
        [
            (lambda _: 100 * share, "in percent"),
            (lambda _: 2 * share, "Each of the 2 threads"),
            (lambda _: -1, "Add up"),
        ],
        {"profile": profile},
    )


@answers
def peak_memory():
    def alive(buffers, end=1):
        steps = range(max(last for _, _, last in buffers) + end)
        return [sum(size for size, first, last in buffers if first <= step <= last) for step in steps]

    return Answers(
        [lambda buffers: max(alive(buffers)), lambda buffers: np.max(alive(buffers, 5))],
        [
            (lambda buffers: max(buffers)[0], r"in step 1 has 10 \+ 20 bytes"),
            (lambda buffers: sum(each[0] for each in buffers), "the peak is 20, not 30"),
            (lambda buffers: max(alive(buffers, 0)), r"in step 2 has 10 \+ 30"),
            (alive, "only the largest"),
        ],
        {"plan": session().plan},
    )


@answers
def zero_copy():
    b = wb.Builder()
    double = b.build((b.input("frame", [4, 64]) * 2).named("bright")).compile(threads=1)
    frame = np.random.default_rng(0).random((4, 64))
    given = frame.astype(np.float32)
    result = np.empty_like(given)
    return Answers(
        [
            double.bind({"frame": given}, {"bright": result}),
            double.bind({"frame": given}, {"bright": result}, copy_inputs=False, copy_outputs=False),
        ],
        [
            (double.bind({"frame": frame}, {"bright": result}), "a copy of 'frame'"),
            (double.bind({"frame": given}, {"bright": np.empty((4, 99), np.float32)[:, :64]}), "a copy of 'bright'"),
            (double.bind({"frame": 0 * given}, {"bright": result}), "must hold its values"),
            (double.run(given), "what bind gives"),
        ],
        {"expected": 2 * frame},
    )


@answers
def to_integers():
    return Answers(
        [
            lambda x, s, z: np.clip(np.round(x / s) + z, 0, 255).astype(np.uint8),
            lambda x, s, z: np.uint8((x / s + z + 0.5).clip(0, 255)),
        ],
        [
            (lambda x, s, z: (np.round(x / s) + z).astype(int).astype(np.uint8), "not wrap round"),
            (lambda x, s, z: np.clip(x / s + z, 0, 255).astype(np.uint8), "cuts the fraction off"),
            (lambda x, s, z: np.clip(np.round(x / s), 0, 255) + z, "Clip after"),
            (lambda x, s, z: np.clip(np.round(x / s) + z, 0, 255), "Make them uint8"),
            (lambda x, s, z: (x - z) * s, "the other way"),
            (lambda x, s, z: np.clip(np.round(2 * x) + 10, 0, 255).astype(np.uint8), "With scale 0.03"),
        ],
    )


@answers
def choose_a_scale():
    def choosing(zero_point):
        return lambda low, high: [(high - low) / 255, zero_point(255 * low / (low - high))]

    return Answers(
        [choosing(round), choosing(np.rint), choosing(lambda exact: np.uint8(exact + 0.5))],
        [
            (lambda low, high: ((high - low) / 256, 0), "only 255 steps"),
            (lambda low, high: choosing(round)(low, high)[::-1], "scale first"),
            (choosing(float), "Round it"),
            (choosing(int), "Round to the nearest"),
            (choosing(lambda exact: -round(exact)), "from 0 to 255"),
        ],
    )


@answers
def find_the_layer():
    found = comparison(4)
    return Answers(
        ["block4/conv", "block4/relu", found.ranked[0]],
        [("head/dense", "adds only"), ("block1/conv", "Look later"), ("conv4", "No layer"), (6, "in quotes")],
        {"comparison": found},
    )


@answers
def mend_the_pipeline():
    b = wb.Builder()
    model = wb.connect(b.build(b.input("pixels", [1, 1, 28, 28]) / 4095), wb.samples.digit_classifier())
    return Answers(
        [wb.Pipeline(model, range=(0, 4095)), wb.Pipeline(model).edit(range=[0, 4095])],
        [
            (wb.Pipeline(model), "It reads 10 of 100"),
            (wb.Pipeline(model, range=(0, 1)), "numbers from 0 to 1"),
            (wb.Pipeline(wb.samples.digit_classifier()), "another model"),
            (model, "The answer is a pipeline"),
        ],
        {"model": model},
    )


@answers
def decode_with_doubt():
    def deciding(least=0.9, form=int):
        return lambda raw: form(raw.values[0].argmax()) if raw.values[0].max() >= least else None

    return Answers(
        [
            deciding(),
            deciding(form=np.int64),
            lambda raw: next(iter(np.flatnonzero(raw.outputs["probabilities"] > 0.9)), None),
        ],
        [
            (deciding(0), "at 40%, so the answer is None"),
            (deciding(0.8), "at 89%"),
            (deciding(0.95), "at 91%"),
            (deciding(form=str), "as one number"),
            (deciding(form=lambda digit: digit or None), "the answer is 0"),
        ],
    )


@answers
def lower_an_operator():
    def below(b, x):
        return b.add(ops.Add(), 1, b.add(ops.Abs(), x))

    return Answers(
        [
            lambda b, attrs, x: b.add(ops.Div(), x, below(b, x)),
            lambda b, attrs, x: b.add(ops.Mul(), b.add(ops.Div(), 1.0, below(b, x)), x),
        ],
        [
            (lambda b, attrs, x: x / (1 + np.abs(x)), "only stands for a tensor"),
            (lambda b, attrs, x: b.add(ops.Abs, x), r"b\.add\(ops\.Name\(\)"),
            (lambda b, attrs, x: b.add(ops.Div(), x, b.add(ops.Add(), x, 1)), "Abs is missing"),
            (lambda b, attrs, x: b.add(ops.Div(), below(b, x), x), "should become -0.75"),
            (lambda b, attrs, x: None, "Return what the last"),
        ],
    )


@answers
def cut_into_patches():
    def looped(picture, side, form=np.ravel):
        rows, columns = (range(0, size, side) for size in picture.shape)
        return [form(picture[row : row + side, column : column + side]) for row in rows for column in columns]

    def reshaped(picture, side, order=(0, 2, 1, 3)):
        return picture.reshape(len(picture) // side, side, -1, side).transpose(order).reshape(-1, side**2)

    return Answers(
        [looped, reshaped],
        [
            (lambda picture, side: picture.reshape(-1, side**2), "A reshape alone"),
            (lambda picture, side: looped(picture, side, np.array), r"with \.ravel"),
            (lambda picture, side: reshaped(picture, side, (2, 0, 1, 3)), "row by row"),
        ],
    )


@answers
def attend():
    return Answers(
        [
            lambda q, k: softmax(q @ k.T / np.sqrt(q.shape[1])),
            lambda q, k: [softmax(k @ each / len(each) ** 0.5) for each in q.astype(float)],
        ],
        [
            (lambda q, k: q @ k.T / 4, "The softmax is missing"),
            (lambda q, k: softmax(q.astype(float) @ k.T), "Divide by the square root"),
            (lambda q, k: softmax(q @ k.T / 4, 0), "not each column"),
            (lambda q, k: np.exp(q @ k.T / 4) / np.exp(q @ k.T / 4).sum(1), "keepdims"),
            (lambda q, k: np.exp(q @ k.T / 4) / np.exp(q @ k.T / 4).sum(), "whole matrix"),
            (lambda q, k: softmax(k @ q.T / 4), "the other way round"),
            (lambda q, k: softmax(q @ k.T / len(q) ** 0.5), "not of tokens"),
            (lambda q, k: softmax(q @ k.T / 4), "not 16"),
            (lambda q, k: q.T @ k, "a row for each query"),
        ],
    )


@answers
def share_on_the_digit():
    return Answers(
        [
            lambda weights, on: weights[0, 1:][on.ravel()].sum(),
            lambda weights, on: round(float(np.sum(weights[0, 1:].reshape(on.shape) * on)), 2),
        ],
        [
            (lambda weights, on: weights[0, :-1][on.ravel()].sum(), "start at 1"),
            (lambda weights, on: weights[1:, 0][on.ravel()].sum(), "A query has a row"),
            (lambda weights, on: weights[0, 1:][on.ravel()], r"with \.sum"),
        ],
    )


@answers
def count_the_pairs():
    return Answers(
        [lambda size, side: (1 + (size // side) ** 2) ** 2, lambda size, side: (size**2 / side**2 + 1) ** 2],
        [
            (lambda size, side: (size // side) ** 4, "class token"),
            (lambda size, side: (size // side) ** 2 + 1, "number of tokens"),
            (lambda size, side: (size // side + 1) ** 2, "form a square"),
            (lambda size, side: (size // side) ** 4 + (size // side) ** 2, "itself too"),
        ],
    )


@answers
def hide_a_square():
    def in_place(image, top, left, side):
        image[top : top + side, left : left + side] = 0
        return image

    def by_loops(image, top, left, side):
        hidden = image.copy()
        for row, column in np.ndindex(side, side):
            hidden[top + row, left + column] = 0
        return hidden

    return Answers(
        [
            by_loops,
            lambda image, *square: in_place(image.copy(), *square),
            lambda image, *square: in_place(image * 1.0, *square),
        ],
        [
            (in_place, r"Work on a \.copy"),
            (lambda image, top, left, side: in_place(image.copy(), left, top, side), "Rows come first"),
            (lambda image, top, left, side: in_place(image.copy(), top, left, side + 1), "just 16 pixels"),
        ],
    )


@answers
def measure_a_slope():
    def change(score, x, row, column, nudge):
        moved = x.copy()
        moved[row, column] += nudge
        return score(moved) - score(x)

    def in_place(score, x, row, column, nudge):
        before = score(x)
        x[row, column] += nudge
        return (score(x) - before) / nudge

    return Answers(
        [
            lambda *given: change(*given) / given[-1],
            lambda *given: (change(*given) - change(*given[:-1], -given[-1])) / (2 * given[-1]),
        ],
        [
            (change, "Divide the change"),
            (lambda score, x, *rest: (change(score, x, *rest) + score(x)) / rest[-1], "the new score"),
            (in_place, r"Work on a \.copy"),
            (lambda *given: -change(*given) / given[-1], "the other way round"),
            (lambda score, x, row, column, nudge: (score(x + nudge) - score(x)) / nudge, "only that one pixel"),
        ],
    )


@answers
def weigh_the_maps():
    def weighed(maps, gradients):
        return maps * gradients.mean((1, 2))[:, None, None]

    return Answers(
        [
            lambda m, g: np.maximum(weighed(m, g).sum(0), 0),
            lambda m, g: sum(each * slopes.sum() for each, slopes in zip(m, g, strict=True)).clip(0),
        ],
        [
            (weighed, "Add the maps up"),
            (lambda m, g: weighed(m, g).sum(0), "Make it 0"),
            (lambda m, g: weighed(m, g).clip(0).sum(0), "after the sum"),
            (lambda m, g: (m * g).sum(0).clip(0), "one weight"),
        ],
    )


@answers
def erase_the_hottest():
    def by_order(image, heat, count):
        pixels = image.flatten()
        pixels[np.argsort(-heat.ravel())[:count]] = 0
        return pixels.reshape(image.shape)

    return Answers(
        [by_order, lambda image, heat, count: np.where(heat >= np.sort(heat, None)[-count], 0, image)],
        [
            (lambda image, heat, count: by_order(image, -heat, count), "0 are among the 10 hottest.*the coldest"),
            (lambda image, heat, count: image * (heat <= 1 - count / heat.size), "are among"),
            (lambda image, heat, count: image * (heat <= np.sort(heat, None)[-count]), "Should > be >="),
            (lambda image, heat, count: image - by_order(image, heat, count), "keeps the hottest"),
            (lambda image, heat, count: by_order(image, heat, count).ravel(), "shape again"),
        ],
    )
