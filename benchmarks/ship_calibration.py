"""Makes a calibration that ships with the package. Run it after changing the prompt or the probes.

python -m benchmarks.ship_calibration MODEL ...
"""

import sys
from pathlib import Path

import attrs

from pcd import Engine
from pcd.calibration.record import SHIPPED, Record
from pcd.decoding.autocalibrate import complete, subject_of


def main() -> None:
    for model in sys.argv[1:]:
        with Engine.load(model, calibration="off") as engine:
            blank = Record(model, attrs.evolve(subject_of(engine.runtime), thorough=True), {})
            record = complete(blank, engine.runtime, engine)
        record.save(SHIPPED / f"{Path(model).name}.json")


if __name__ == "__main__":
    main()
