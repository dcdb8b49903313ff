"""What students might write in the lesson on kernels. A judge reads the source of some of them."""

import numpy as np

import workbench as wb

simd = wb.extend.simd


def ikj(a, b, out):
    out[...] = 0
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                out[i][j] += a[i][k] * b[k][j]


def kij(a, b, out):
    out.fill(0)
    for k, i, j in np.ndindex(len(b), *out.shape):
        out[i, j] += a[i, k] * b[k, j]


def by_rows(a, b, out):
    out[:] = 0
    for i, k in np.ndindex(a.shape):
        out[i, ...] += a[i, k] * b[k]


def ijk(a, b, out):
    out[...] = 0
    for i, j, k in np.ndindex(*out.shape, len(b)):
        out[i][j] += a[i][k] * b[k][j]


def ijk_by_transpose(a, b, out):
    columns = b.T.copy()
    for i, j in np.ndindex(out.shape):
        out[i, j] = (a[i] * columns[j]).sum()


def kji(a, b, out):
    out[:] = 0
    for k, j in np.ndindex(b.shape):
        out[:, j] += a[:, k] * b[k, j]


def by_numpy(a, b, out):
    out[:] = a @ b


def uncleared(a, b, out):
    for i, k, j in np.ndindex(*a.shape, b.shape[1]):
        out[i, j] += a[i, k] * b[k, j]


def fused(a, b, bias, out):
    for j in range(0, out.shape[1], simd.LANES):
        for i in range(0, len(out), 2):
            sums = simd.fill(0.0, 2, 1)
            for k in range(a.shape[1]):
                sums += simd.broadcast(a, i, k, 2) * simd.load(b, k, j, 1, 1)
            simd.store(out, i, j, simd.maximum(sums + simd.load(bias, 0, j, 1, 1), 0))


def bias_first(a, b, bias, out):
    for j in range(0, b.shape[1], simd.LANES):
        for i in range(a.shape[0]):
            sums = simd.load(bias, 0, j, 1, 1)
            for k in range(a.shape[1]):
                sums += simd.broadcast(a, i, k, 1) * simd.load(b, k, j, 1, 1)
            simd.store(out, i, j, simd.maximum(sums, simd.fill(0.0, 1, 1)))


def bias_by_row(a, b, bias, out):
    for j in range(0, b.shape[1], simd.LANES):
        for i in range(a.shape[0]):
            sums = simd.load(bias, i, j, 1, 1)
            for k in range(a.shape[1]):
                sums += simd.broadcast(a, i, k, 1) * simd.load(b, k, j, 1, 1)
            simd.store(out, i, j, simd.maximum(sums, 0.0))


def numpy_on_a_tile(a, b, bias, out):
    simd.store(out, 0, 0, np.maximum(simd.load(b, 0, 0, 1, 1) + bias, 0))


def tail_afterwards(a, b, bias, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            out[i, j] = 0
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
            out[i, j] = max(out[i, j] + bias[0, j], 0)
