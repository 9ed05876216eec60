"""Prints each ratio of docs/benchmarks.md: `python -m tests.benchmarks.speed [ROW...]`. Linux only."""

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from tests.benchmarks.speed import (
    arriving,
    capture,
    comparing,
    populations,
    querying,
    receiving,
    stalls,
    starting,
)
from tests.benchmarks.speed.bench import Bench

ROWS = {
    "capture": capture.rows,
    "stall": stalls.rows,
    "receiver": receiving.rows,
    "disk": receiving.disk_rows,
    "compare": comparing.rows,
    "growth": comparing.growth_rows,
    "unpaired": populations.rows,
    "query": querying.rows,
    "arrival": arriving.rows,
    "start": starting.rows,
}


def main(words=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; all by default")
    parser.add_argument("--cases", type=int, default=1000, help="cases to compare (default 1,000)")
    parser.add_argument("--spans", type=int, default=1_000_000, help="spans to capture and query")
    parser.add_argument(
        "--peers",
        type=Path,
        default=Path.home() / ".cache" / "otelreplay-peers",
        help="the folder of the peers' own environments, which are made when first needed",
    )
    parser.add_argument("--format", choices=("table", "json"), default="table")
    arguments = parser.parse_args(words)
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row '{unknown[0]}'; choose from {', '.join(ROWS)}")
    if arguments.cases < 100 or arguments.spans < 5000:
        parser.error("give at least 100 cases and 5,000 spans")
    found = []
    with tempfile.TemporaryDirectory(prefix="otelreplay-speed-") as folder:
        bench = Bench(Path(folder), arguments.peers.absolute(), arguments.cases, arguments.spans)
        for name in arguments.rows or ROWS:
            start, load = time.monotonic(), os.getloadavg()[0]
            for row in ROWS[name](bench):
                found.append(asdict(row) | {"is_met": row.is_met})
                print(row, file=sys.stdout if arguments.format == "table" else sys.stderr, flush=True)
            print(f"({name}: {time.monotonic() - start:.0f} s, load before {load:.1f})", file=sys.stderr)
    if arguments.format == "json":
        print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
