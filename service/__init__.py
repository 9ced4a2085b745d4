"""The HTTP service and its Python client."""
