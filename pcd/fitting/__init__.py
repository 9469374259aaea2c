"""Learns from labelled rows, and abstains with a guarantee.

Only training needs scikit-learn and scipy, so this package imports none of its modules.
"""
