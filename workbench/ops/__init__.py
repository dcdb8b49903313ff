"""Our operators: a small set with ONNX's meaning, on channels-first tensors. An axis may be negative."""

from workbench.ops.activations import *
from workbench.ops.control import *
from workbench.ops.elementwise import *
from workbench.ops.foreign import *
from workbench.ops.indexing import *
from workbench.ops.linear import *
from workbench.ops.onnx_node import *
from workbench.ops.pieces import *
from workbench.ops.pooling import *
from workbench.ops.quantization import *
from workbench.ops.recurrent import *
from workbench.ops.reductions import *
from workbench.ops.resize import *
from workbench.ops.sampling import *
from workbench.ops.sequences import *
from workbench.ops.shapes import *
