"""Changes to a compiler's own plan: their kinds, and the kernels that each touches. They know nothing of costs."""
