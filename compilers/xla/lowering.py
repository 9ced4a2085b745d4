def parts(graph, group): return {}
