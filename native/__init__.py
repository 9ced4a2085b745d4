"""Builds and loads the compiled core: the C++ of features/ and model/."""
