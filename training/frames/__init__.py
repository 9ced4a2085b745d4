"""Feature rows, data sets and scores as DataFrames, and the scikit-learn estimators on them."""
