"""Decisions on every row of a file, in this process or on Ray."""

from pcd.batch.run import label_file

__all__ = ["label_file"]
