"""Learns a fitted schema from labelled rows, with scikit-learn."""
