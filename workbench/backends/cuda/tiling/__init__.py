"""How a GEMM is cut up: `choice` lists the ways and takes the quickest, by the times that `cost` estimates."""
