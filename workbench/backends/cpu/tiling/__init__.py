"""How the work of a layer is cut up, and what each choice would cost. Nothing here touches weights or memory.

From small to large: `registers` chooses the GEMM microkernel's tile, `algorithm` chooses between GEMM and Winograd,
`strips` divides a chain of layers by rows and channels, and `columns` divides a very wide image.
"""
