"""One file for each algorithm, and the formulas that they share."""
