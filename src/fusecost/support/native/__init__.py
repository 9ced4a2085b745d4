"""Builds and calls the compiled core. Each part keeps its own C++ in a folder named `core`."""
