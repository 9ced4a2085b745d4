"""The graph type, the op table, and the readers of graph files."""
