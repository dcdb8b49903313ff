"""What kinds of ONNX nodes can lie behind each kind of kernel in ONNX Runtime and OpenVINO.

A kernel's *heart* is the node without which it would not exist: the Conv of a FusedConv, or the Erf of a Gelu.
"""

from collections.abc import Mapping


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _table(rows: Mapping[str, str]) -> dict[str, frozenset[str]]:
    return {kernel: _words(nodes) for kernels, nodes in rows.items() for kernel in kernels.split()}


CONVOLUTIONS = _words("Conv QLinearConv ConvInteger")
MATRIX_PRODUCTS = _words("MatMul Gemm QLinearMatMul MatMulInteger Einsum")
PRODUCTS = CONVOLUTIONS | MATRIX_PRODUCTS | {"ConvTranspose"}
VIEWS = _words("Reshape Squeeze Unsqueeze Flatten Identity Dropout Transpose")
CONVERSIONS = _words("QuantizeLinear DequantizeLinear DynamicQuantizeLinear Cast")
ELEMENTWISE = _words(
    "Add Sub Mul Div Pow Sqrt Exp Erf Tanh Sigmoid Relu LeakyRelu PRelu Elu Clip HardSwish HardSigmoid Gelu Softplus"
    " BatchNormalization Cast QuantizeLinear DequantizeLinear"
)
# Operators that a runtime may spell out in several kernels.
COMPOSITES = _words(
    "HardSwish Mish Swish Gelu Softmax LogSoftmax AveragePool DynamicQuantizeLinear LayerNormalization"
    " GroupNormalization InstanceNormalization RMSNormalization LpNormalization MeanVarianceNormalization"
)

LAYOUT_KERNELS = VIEWS | _words("Reorder ReorderInput ReorderOutput")
# Kernels that a runtime adds to prepare data for another.
HELPER_KERNELS = LAYOUT_KERNELS | CONVERSIONS | _words("Convert FakeQuantize MemcpyFromHost MemcpyToHost Slice")
# Kernels that can be one piece of a composite.
PIECE_KERNELS = ELEMENTWISE | _words("Eltwise Subgraph Math MVN RMS Reduce ReduceMean Pooling QuickGelu")
# Kernels that can stand for a formula of several nodes.
FORMULA_KERNELS = _words(
    "Eltwise Subgraph MVN RMS Gelu BiasGelu FastGelu QuickGelu LayerNormalization SkipLayerNormalization"
    " SimplifiedLayerNormalization"
)

_HEARTS = {
    **dict.fromkeys(_words("FusedConv NhwcFusedConv NhwcConv QLinearConv Convolution GroupConvolution"), CONVOLUTIONS),
    **dict.fromkeys(_words("Gemm FusedGemm QGemm MatMul FusedMatMul QLinearMatMul FullyConnected"), MATRIX_PRODUCTS),
    **dict.fromkeys(_words("MatMulNBits MatMulIntegerToFloat DynamicQuantizeMatMul"), MATRIX_PRODUCTS),
    **dict.fromkeys(_words("Eltwise Subgraph"), ELEMENTWISE),
    **_table(
        {
            "Deconvolution": "ConvTranspose",
            "Attention MultiHeadAttention QAttention ScaledDotProductAttention": "Softmax Attention",
            "Gelu BiasGelu FastGelu": "Gelu Erf Tanh",
            "QuickGelu": "Sigmoid",
            "LayerNormalization SkipLayerNormalization MVN": "LayerNormalization InstanceNormalization ReduceMean",
            "SimplifiedLayerNormalization RMS": "RMSNormalization ReduceMean",
            "Pooling NhwcMaxPool": "MaxPool AveragePool GlobalAveragePool GlobalMaxPool ReduceMean",
            "Reduce": "ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 GlobalAveragePool",
            "Interpolate Upsample": "Resize Upsample",
            "StridedSlice Split": "Slice",
            "Concatenation": "Concat",
            "FakeQuantize": "QuantizeLinear",
            "Convert": "Cast",
        }
    ),
}
# The operators in front of its heart that a kernel takes in. Any kernel may take in a DequantizeLinear.
PROLOGUES = _table(
    {
        "Conv FusedConv QLinearConv Convolution GroupConvolution MaxPool AveragePool Pooling": "Pad",
        "FusedMatMul MatMul": "Transpose Mul Div",
        "DynamicQuantizeMatMul": "DynamicQuantizeLinear",
        "Gelu": "Mul Div",
        "BiasGelu FastGelu": "Add Mul Div Pow",
        "QuickGelu": "Mul",
        "LayerNormalization MVN SimplifiedLayerNormalization RMS": "ReduceMean Sub Pow Cast",
        "SkipLayerNormalization": "ReduceMean Sub Pow Cast Add",
        "Attention MultiHeadAttention QAttention ScaledDotProductAttention": "MatMul Add Mul Div Reshape Transpose",
    }
)
# What follows a matrix product, in order, inside such a kernel.
BIASES = {kernel: ["Add"] for kernel in ("Gemm", "FusedGemm", "QGemm", "FullyConnected")}
BIASES |= {kernel: ["Cast", "Mul", "Add"] for kernel in ("DynamicQuantizeMatMul", "MatMulIntegerToFloat")}


def hearts_of(kernel: str) -> frozenset[str]:
    """The operators that can be the heart of this kind of kernel."""
    return _HEARTS.get(kernel, frozenset()) | {kernel, kernel.removeprefix("QLinear"), f"com.microsoft.{kernel}"}
