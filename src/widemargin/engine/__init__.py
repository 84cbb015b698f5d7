"""The compiled loops and the solver. Nothing here knows of labels, files or scikit-learn."""
