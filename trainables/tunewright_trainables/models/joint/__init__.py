"""One search over a dense classifier and the GEMM tiling that serves it."""
