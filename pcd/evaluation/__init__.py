"""Measures answers against labels: accuracy, F1, calibration, and what abstaining would buy."""

from pcd.evaluation.evaluator import evaluate
from pcd.evaluation.report import Report

__all__ = ["Report", "evaluate"]
