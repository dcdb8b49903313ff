# Sourced by postBuild and start. Compiled kernels only serve the processor that they were compiled for, and an image
# runs on other machines than the one that built it. So both aim at AVX2, which nearly every x86 server has.
if grep -qsw avx2 /proc/cpuinfo && grep -qsw fma /proc/cpuinfo; then
    export NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma
fi

# NumPy's BLAS counts the host's cores, of which a Binder session may use about one.
export OPENBLAS_NUM_THREADS=1
