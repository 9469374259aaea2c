"""Decide on every row of a file, and write it again with the answers added.

An interrupted run resumes when the same command is given again. The exit status is 3 if some
rows have an error in place of answers.
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING

from pcd.cli import loading, tables
from pcd.errors import PcdError, quote

if TYPE_CHECKING:
    from pcd.batch.journal import Journal
    from pcd.batch.outcome import FieldCounts, Outcome, Summary
    from pcd.config import Config

ROWS_FAILED = 3
_SHOWN_VALUES = 5
_SECONDS_BETWEEN_LOG_LINES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    loading.add_config_arguments(parser)
    tables.add_table_arguments(parser)
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True, help="CSV, TSV, JSON Lines or Parquet"
    )
    parser.add_argument("--restart", action="store_true", help="discard an earlier run's work")
    parser.add_argument("--bom", action="store_true", help="mark CSV or TSV as UTF-8, for Excel")
    ray = parser.add_argument_group("running on Ray")
    ray.add_argument("--ray-workers", type=int, metavar="N", help="the number of engines")
    ray.add_argument("--ray-address", help="of a cluster; by default, one starts on this machine")
    ray.add_argument("--ray-cpus", type=int, metavar="N", help="cores for each worker")
    ray.add_argument("--ray-gpus", type=float, metavar="N", help="GPUs for each, such as 1 or 0.5")


def execute(args: argparse.Namespace) -> int:
    from pcd.batch.run import open_batch

    _check_ray_options(args)
    config, options = loading.read_config(args), tables.read_options(args)
    with open_batch(
        config, args.file, args.output, options, restart=args.restart, bom=args.bom
    ) as batch:
        if batch.table.note:
            _say(f"{args.file}: {batch.table.note}")
        if batch.journal.summary:
            _say(f"{args.output} is already complete.")
        try:
            if batch.journal.decided < batch.journal.total:
                _decide(args, batch.config, batch.journal)
            summary = batch.finish()
        except KeyboardInterrupt:
            _say("Stopped. The same command resumes.")
            raise
    _show(summary, args.output)
    return ROWS_FAILED if summary.failed else 0


def _check_ray_options(args: argparse.Namespace) -> None:
    for name in ("workers", "cpus", "gpus"):
        if (value := getattr(args, f"ray_{name}")) is not None and not 0 < value < 1e6:
            raise PcdError(f"--ray-{name} must be above 0, not {value}")
    if not args.ray_workers and (args.ray_address or args.ray_cpus or args.ray_gpus):
        raise PcdError("to run on Ray, give --ray-workers too")


def _decide(args: argparse.Namespace, config: "Config", journal: "Journal") -> None:
    from tqdm import tqdm

    from pcd.batch.outcome import decide_each

    if journal.decided:
        _say(f"Resuming after {journal.decided:,} of {journal.total:,} texts.")
    if args.ray_workers:
        outcomes = _on_ray(args, config, journal)
    else:
        outcomes = decide_each(loading.load_engine(config), journal.pending())
    progress = tqdm(
        outcomes,
        total=journal.total,
        initial=journal.decided,
        unit=" texts",
        smoothing=0,  # Outcomes come a pass at a time, so only the mean rate is steady.
        mininterval=0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
        maxinterval=_SECONDS_BETWEEN_LOG_LINES,
    )
    with closing(outcomes), progress:
        for key, outcome in progress:
            journal.save(key, outcome)


def _on_ray(
    args: argparse.Namespace, config: "Config", journal: "Journal"
) -> Generator[tuple[bytes, "Outcome"], None, None]:
    from pcd.batch.cluster import connect

    share = 1 if args.ray_address else max(1, (os.cpu_count() or 1) // args.ray_workers)
    cpus = args.ray_cpus or share
    with connect(args.ray_address, cpus * args.ray_workers):
        from pcd.batch.actors import Pool

        pool = Pool(args.ray_workers, cpus, args.ray_gpus or 0)
        if shortage := pool.shortage():
            if not args.ray_address:
                raise PcdError(shortage)
            _say(f"Waiting for the cluster to grow: {shortage}.")
        yield from pool.decide_each(config, journal.pending(), journal.total - journal.decided)


def _show(summary: "Summary", output: str) -> None:
    rows = "row" if summary.rows == 1 else "rows"
    _say(f"{output}: {summary.rows:,} {rows}, {summary.failed:,} with an error")
    width = max(map(len, summary.fields), default=0)
    for name, counts in summary.fields.items():
        _say(f"  {name:{width}}  {_counted(counts)}")
    if summary.first_error:
        _say(f"pcd: the first error is on {summary.first_error}")


def _counted(counts: "FieldCounts") -> str:
    top = Counter(counts.values).most_common(_SHOWN_VALUES)
    parts = [f"{quote(value)} {rows:,}" for value, rows in top]
    if others := counts.answered - sum(rows for _, rows in top):
        parts.append(f"other values {others:,}")
    return ", ".join([*parts, f"abstained {counts.abstained:,}"])


def _say(message: str) -> None:
    print(message, file=sys.stderr)
