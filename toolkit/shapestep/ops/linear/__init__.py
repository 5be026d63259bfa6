"""Matrix products: plain, quantized, and as layers with weights and a bias."""

from shapestep.ops.linear.dense import Dense, FullyConnected, Gemm
from shapestep.ops.linear.einsum import Einsum
from shapestep.ops.linear.matmul import MatMul

__all__ = ["Dense", "Einsum", "FullyConnected", "Gemm", "MatMul"]
