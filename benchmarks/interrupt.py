"""How soon Ctrl-C stops a long run on the cpu backend.

    python -m benchmarks.interrupt

Each model is interrupted at ten points of its run, and must then still give its first answer.
"""

import signal
import sys
from time import perf_counter

import numpy as np

import workbench as wb

LIMIT_MS = 200
RNG = np.random.default_rng(0)


def weights(*shape):
    return RNG.standard_normal(shape, np.float32) / shape[1]


# One layer each, so that nothing is heard between steps. The input's shape comes first.
LAYERS = {
    "3x3 convolution": ((1, 256, 512, 512), lambda b, x: b.conv(x, weights(256, 256, 3, 3))),
    "7x7 convolution": ((1, 128, 256, 256), lambda b, x: b.conv(x, weights(256, 128, 7, 7))),
    "matrix product": ((4096, 4096), lambda b, x: b.dense(x, weights(4096, 4096))),
    "attention scores": ((8, 2048, 2048), lambda b, x: b.op("MatMul", x, x)),
    "softmax": ((8192, 16384), lambda b, x: b.op("Softmax", x, axis=1)),
    "tanh": ((1 << 27,), lambda b, x: b.op("Tanh", x)),
}


def delays_ms(session, x):
    want, started = session.run(x)[0], perf_counter()
    session.run(x)
    whole = perf_counter() - started
    for share in np.linspace(0.05, 0.7, 10):
        due = perf_counter() + share * whole
        try:
            signal.setitimer(signal.ITIMER_REAL, share * whole)
            while True:
                session.run(x)
        except KeyboardInterrupt:
            yield 1000 * (perf_counter() - due)
    np.testing.assert_array_equal(session.run(x)[0], want)


def main():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    worst = 0
    for name, (shape, layer) in LAYERS.items():
        b = wb.Builder()
        with b.build(layer(b, b.input("x", shape))).compile(backends=["cpu"]) as session:
            delay = max(delays_ms(session, RNG.random(shape, np.float32)))
        print(f"{name:20}{delay:6.0f} ms at most", flush=True)
        worst = max(worst, delay)
    return int(worst > LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
