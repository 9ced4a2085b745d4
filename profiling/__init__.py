"""Times candidates with Inductor on this machine, or on a Ray cluster, and writes a data set."""
