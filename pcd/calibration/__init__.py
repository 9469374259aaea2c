"""The stage between the verifier's scores and the probabilities that users see."""

from pcd.calibration.record import Record
from pcd.calibration.scaling import Calibration

__all__ = ["Calibration", "Record"]
