"""Small ONNX models with branches, loops, sequences and sizes that depend on the data, each with inputs to try."""

import numpy as np

from tests.formats.onnx.oracle import model_of

_RNG = np.random.default_rng(0)


def normal(*shape):
    return _RNG.standard_normal(shape, np.float32)


def _both(**feed):
    return [{"c": np.array(flag), **feed} for flag in (True, False)]


def _turns(**feed):
    return [{"n": np.array(turns), **feed} for turns in (3, 0, 1, 6)]


def _branches():
    body = """
        y = If(c) <
            then_branch = a () => (float[N,2,3] t) {
                t = If(c) <
                    then_branch = a () => (float[N,2,3] p) { p = Softmax(late) },
                    else_branch = b () => (float[N,2,3] p) { p = Neg(x) }
                >
            },
            else_branch = b () => (float[N,2,3] t) { t = Add(x, w) }
        >
        late = Exp(x)
    """
    model = model_of("(bool c, float[N,2,3] x) => (y)", body, 11, w=np.float32(2))
    yield "nested branches that repeat names and read a later tensor", model, _both(x=normal(2, 2, 3))

    body = """
        h = Conv<pads = [1, 1, 1, 1]>(x, w)
        s, same = If(c) <
            then_branch = a () => (float[] t, float[] u) { k = Conv(h, w) t = Relu(k) u = Identity(h) },
            else_branch = b () => (float[] e, float[] f) { e = MaxPool<kernel_shape = [2, 2]>(h) f = Identity(x) }
        >
        y = Conv(s, w)
    """
    model = model_of("(bool c, float[1,4,9,9] x) => (y, same)", body, w=normal(4, 4, 3, 3) / 6)
    yield "branches of different sizes between convolutions", model, _both(x=normal(1, 4, 9, 9))

    body = """
        s = Shape<start = 2>(x) c = Equal(s, one)
        h = If(c) <
            then_branch = a () => (float[] t) { t = Squeeze(x, two) }, else_branch = b () => (float[] e) { e = Neg(x) }
        >
        y = Transpose(h)
    """
    model = model_of("(float[2,3,T] x) => (y)", body, one=np.int64([1]), two=np.int64([2]))
    yield "a squeeze that depends on a size", model, [{"x": normal(2, 3, size)} for size in (1, 4)]

    body = """y = If(c) <
        then_branch = a () => (float16[2] t) { t = Sqrt(x) }, else_branch = b () => (float16[2] e) { e = Mul(x, x) }>"""
    yield "a branch in float16", model_of("(bool c, float16[2] x) => (y)", body), _both(x=np.float16([4, 9]))


def _loops():
    for limits in "n, ", "n, go", '"", go':
        body = f"""
            y, all, counts = Loop({limits}, x) <
                body = g (int64 i, bool c, float[2,3] before)
                    => (bool more, float[2,3] after, float[2,3] each, int64 k) {{
                    after = Add(before, x) each = Neg(after) k = Identity(i) more = Less(i, last)
                }}
            >
            z = Relu(all)
        """
        model = model_of("(int64 n, float[2,3] x) => (y, z, counts)", body, go=np.array(True), last=np.int64(3))
        yield f"a loop over ({limits})", model, _turns(x=normal(2, 3))

    body = """p, q, r = Loop(n, "", x, y, w) <
        body = g (int64 i, bool c, float[2,4] a, float[2,4] b, float[4,4] m)
            => (bool d, float[2,4] a2, float[2,4] b2, float[4,4] m2) {
            d = Identity(c) a2 = Identity(b) k = MatMul(a, m) b2 = Tanh(k) m2 = Identity(m)
        }>"""
    model = model_of("(int64 n, float[2,4] x, float[2,4] y) => (p, q, r)", body, w=normal(4, 4))
    yield "a loop that swaps two values and hands on its weights", model, _turns(x=normal(2, 4), y=normal(2, 4))

    body = """y = Loop(n, "", x) <body = g (int64 i, bool c, float[] all) => (bool d, float[] more) {
        d = Identity(c) m = ReduceMax(all, zero) s = Tanh(m) more = Concat<axis = 0>(all, s) }>"""
    model = model_of("(int64 n, float[1,3] x) => (y)", body, zero=np.int64([0]))
    yield "a loop that reads a growing tensor", model, _turns(x=normal(1, 3))

    body = """y = Loop(n, "", none) <body = g (int64 i, bool c, float[] all) => (bool d, float[] more) {
        d = Identity(c) at = Unsqueeze(i, zero) end = Add(at, two) rows = Slice(x, at, end) e = Exp(rows)
        more = Concat<axis = 0>(all, e) }>"""
    model = model_of("(int64 n, float[6,3] x) => (y)", body, zero=np.int64([0]), two=np.int64([2]), none=normal(0, 3))
    yield "a loop that joins slices", model, _turns(x=normal(6, 3))

    for name, turns in ("of one length", 3), ("of which the last is cut short", 4):
        body = """y = Loop(n, "", none) <body = g (int64 i, bool c, float[] all) => (bool d, float[] more) {
            d = Identity(c) at = Unsqueeze(i, zero) start = Mul(at, two) end = Add(start, two)
            back = Sub(minus, at) after = Add(back, one)
            rows = Slice(x, start, end) last = Slice(x, back, after) e = Add(rows, last)
            more = Concat<axis = 0>(all, e) }>"""
        numbers = {"zero": np.int64([0]), "one": np.int64([1]), "two": np.int64([2]), "minus": np.int64([-2])}
        model = model_of("(float[7,3] x) => (y)", body, n=np.int64(turns), none=normal(0, 3), **numbers)
        yield f"a counted loop over slices {name}", model, [{"x": normal(7, 3)}]

    for name, start, last in ("fills", 0, 5), ("fills part of", 0, 3), ("starts late in", 1, 5):
        body = """count, y, z, all = Loop("", go, start, x, x) <
            body = g (int64 i, bool c, int32 t, float[] u, float[] v) => (bool d, int32 t2, float[] u2, float[] v2, e) {
                t2 = Add(step, t) d = Less(t2, last) wide = Cast<to = 7>(t) at = Unsqueeze(wide, zero)
                next = Add(at, one) old = Slice(x, at, next) e = Exp(old)
                head = Slice(u, zero, at) tail = Slice(u, next, end) u2 = Concat<axis = 0>(head, e, tail)
                place = Unsqueeze(at, zero) v2 = ScatterND(v, place, e)
            }>"""
        numbers = {"zero": np.int64([0]), "one": np.int64([1]), "end": np.int64([99]), "go": np.array(True)}
        counts = {"start": np.int32(start), "step": np.int32(1), "last": np.int32(last)}
        model = model_of("(float[T,3] x) => (count, y, z, all)", body, **numbers, **counts)
        yield f"a counter that {name} a tensor", model, [{"x": normal(5, 3)}, {"x": normal(6, 3)}]

    body = """y = Loop(n, "", x) <body = outer (int64 i, bool c, float[3] a) => (bool d, float[3] b) {
        d = Identity(c)
        b = Loop(i, "", a) <body = inner (int64 j, bool e, float[3] p) => (bool f, float[3] q) {
            f = Identity(e) rest = Mod(j, two) odd = Cast<to = 9>(rest)
            q = If(odd) <then_branch = t () => (float[3] u) { u = Add(p, x) },
                         else_branch = o () => (float[3] v) { v = Tanh(p) }>
        }>
    }>"""
    yield (
        "a branch in a loop in a loop",
        model_of("(int64 n, float[3] x) => (y)", body, two=np.int64(2)),
        _turns(x=normal(3)),
    )

    body = """
        total, y = Scan(start, x, z) <
            num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0], scan_output_axes = [-1],
            scan_output_directions = [1],
            body = step (float[2] before, float[2] item, float factor) => (float[2] after, float[2] each) {
                after = Add(before, item) each = Mul(after, factor)
            }
        >
    """
    model = model_of("(float[2] start, float[2,T] x, float[T] z) => (total, y)", body)
    feeds = [{"start": normal(2), "x": normal(2, length), "z": normal(length)} for length in (4, 1)]
    yield "a scan with axes and directions", model, feeds


def _sequences():
    body = """
        empty = SequenceEmpty()
        all = Loop(n, "", empty) <body = g (int64 i, bool c, seq(float[2]) before) => (bool more, seq(float[2]) after) {
            more = Identity(c) k = Cast<to = 1>(i) item = Mul(x, k) grown = SequenceInsert(before, item, front)
            after = Identity(grown)
        }>
        some = SequenceInsert(all, x)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(some)
    """
    yield "a carried sequence", model_of("(int64 n, float[2] x) => (y)", body, front=np.int64(0)), _turns(x=normal(2))

    for name, item in ("of one size", "Mul(x, k)"), ("that grow", "Tile(x, times)"):
        body = f"""empty = SequenceEmpty()
            all = Loop(n, "", empty) <body = g (int64 i, bool c, seq(float[]) a) => (bool d, seq(float[]) b) {{
                d = Identity(c) k = Cast<to = 1>(i) times = Add(i, one) item = {item} b = SequenceInsert(a, item) }}>
            count = SequenceLength(all) some = SequenceInsert(all, x) y = ConcatFromSequence<axis = 0>(some)"""
        model = model_of("(int64 n, float[2] x) => (y, count)", body, one=np.int64([1]))
        yield f"appended items {name}", model, _turns(x=normal(2))

    splits = {"<axis = 1>(x)": 1, "<axis = -2, keepdims = 0>(x)": 0, "<axis = 1>(x, two)": 1, "<axis = 2>(x, parts)": 2}
    for split, axis in splits.items():
        body = f"""s = SplitToSequence{split} p = SequenceAt(s, i) y = Sigmoid(p) n = SequenceLength(s)
            fewer = SequenceErase(s, i) z = ConcatFromSequence<axis = {axis}>(fewer)"""
        model = model_of("(float[2,T,3] x, int64 i) => (y, n, z)", body, two=np.int64(2), parts=np.int64([2, 1]))
        feeds = [{"x": normal(2, size, 3), "i": np.array(at)} for size, at in ((5, 1), (141, -1))]
        yield f"SplitToSequence{split}", model, feeds

    body = """s = SplitToSequence(x)
        t = SequenceMap(s, w) <body = g (float[1,3] a, float[3] b) => (float[1,3] c) { c = Mul(a, b) }>
        y = ConcatFromSequence<axis = 0>(t)"""
    yield "SequenceMap", model_of("(float[N,3] x) => (y)", body, w=normal(3)), [{"x": normal(4, 3)}]


def _open_sizes():
    body = """
        h = Conv(x, w) kept = Greater(s, zero) at = NonZero(kept) rows = Squeeze(at, first)
        crops = Gather(h, rows) k = Conv(crops, w) r = Relu(k) flat = Flatten(r) y = MatMul(flat, m)
        size = Shape(y) ones = ConstantOfShape<value = float[1] {1}>(size) z = Add(y, ones)
        best = ReduceMax(z) again = Greater(z, zero) where = NonZero(again)
    """
    weights = {"w": normal(4, 4, 3, 3) / 6, "m": normal(16, 5), "zero": np.float32(0), "first": np.int64([0])}
    model = model_of("(float[6,4,6,6] x, float[6] s) => (z, best, where)", body, **weights)
    scores = [np.arange(6, dtype=np.float32) - cut for cut in (2.5, 0.5, 2.5, 9)]
    yield "layers after NonZero", model, [{"x": normal(6, 4, 6, 6), "s": s} for s in scores]

    body = """m = ReduceMax<keepdims = 0>(s) side = Cast<to = 7>(m) sizes = Mul(side, both)
        all = Concat<axis = 0>(nc, sizes)
        big = Resize<mode = "linear">(x, "", "", all) y = Tanh(big)"""
    model = model_of("(float[1,2,3,3] x, float[2,2] s) => (y)", body, both=np.int64([1, 2]), nc=np.int64([1, 2]))
    feeds = [{"x": normal(1, 2, 3, 3), "s": np.full((2, 2), side, np.float32)} for side in (4, 2, 4)]
    yield "a resize to a computed size", model, feeds


CASES = {name: (model, feeds) for kind in (_branches, _loops, _sequences, _open_sizes) for name, model, feeds in kind()}
