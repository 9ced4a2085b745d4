"""Leaves single ops to ATen's own kernels. docs/torch-safety.md says why that is safe."""
