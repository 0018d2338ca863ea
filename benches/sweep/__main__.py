"""Times the public calls on shapes that nobody tuned, each beside its floor and its peer.

cargo bench --bench kernels --no-run    # prints the binary's path
python3 benches/sweep BINARY --csv sweep.csv
"""

import argparse
import csv
import importlib
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from frame import Row
from timing import PeerTimer, compile_kernels, time_ours

# Each is a module here, with a function `rows`.
FAMILIES = [
    "collective",
    "conv",
    "transfer",
    "bigint",
    "reduce",
]
# A gap counts only if it is also this long, so that a launch's jitter does not lead the list.
SLACK_US = 3


@dataclass
class Result:
    row: Row
    us: float
    peer_us: float | None = None

    def gap(self) -> float:
        """Above 1 if the call takes over twice its floor, or longer than its peer."""
        allowed = min(2 * self.row.floor_us, self.peer_us or float("inf"))
        return self.us / (allowed + SLACK_US)

    def cells(self) -> list[str]:
        cells = [self.row.case, f"{self.us:.2f}", f"{self.row.floor_us:.2f}"]
        if self.row.peer and self.peer_us:
            return [*cells, self.row.peer.name, f"{self.peer_us:.2f}"]
        return [*cells, "", ""]


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("binary", type=Path, help="the built benchmark `kernels`")
    add("--family", action="append", choices=FAMILIES, help="only these families")
    add("--filter", default="", metavar="REGEX", help="only the cases that match")
    add("--csv", type=Path, metavar="FILE", help="writes every row to this file")
    add("--worst", type=int, default=30, metavar="N", help="how many rows to print")
    add("--no-peers", action="store_true", help="times ours alone, without PyTorch")
    add("--warm", action="store_true", help="the driver's cache has the kernels")
    add("--list", action="store_true", help="prints the cases, and times nothing")
    return parser.parse_args()


def time_peers(results: list[Result]) -> None:
    timer = PeerTimer()
    for result in results:
        if peer := result.row.peer:
            try:
                result.peer_us = timer.time(peer, result.row.waiting)
            except (RuntimeError, TypeError, ValueError) as error:
                print(f"{result.row.case}: {peer.name} failed: {error}"[:200])


def report(results: list[Result], path: Path | None, worst: int) -> None:
    header = ["case", "us", "floor_us", "peer", "peer_us"]
    if path:
        with path.open("w", newline="") as file:
            lines = [header, *(result.cells() for result in results)]
            csv.writer(file, lineterminator="\n").writerows(lines)
    layout = "{:>5} {:60} {:>10} {:>10} {:>14} {:>10}"
    print(layout.format("gap", *header))
    for result in sorted(results, key=Result.gap, reverse=True)[:worst]:
        print(layout.format(f"{result.gap():.2f}", *result.cells()))
    behind = sum(result.gap() > 1 for result in results)
    print(f"{behind} of {len(results)} take over twice the floor, or lose to the peer.")


def main() -> None:
    chosen = options()
    families = map(importlib.import_module, chosen.family or FAMILIES)
    rows: list[Row] = [row for family in families for row in family.rows()]
    rows = [row for row in rows if re.search(chosen.filter, row.case)]
    cases, binary = [row.case for row in rows], chosen.binary.resolve()
    if not cases:
        sys.exit("No case matches.")
    if chosen.list:
        print(*cases, sep="\n")
        return

    os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(4 * 10**9))
    peers = not chosen.no_peers and any(row.peer for row in rows)
    start = time.monotonic()
    with ThreadPoolExecutor() as background:
        if peers:
            background.submit(importlib.import_module, "torch")
        if not chosen.warm:
            compile_kernels(binary, cases)
        compiled = time.monotonic()
        ours = time_ours(binary, cases)
    timed = time.monotonic()
    results = [Result(row, ours[row.case]) for row in rows if row.case in ours]
    try:
        if peers and results:
            time_peers(results)
    finally:
        report(results, chosen.csv, chosen.worst)
    print(
        f"Compiling took {compiled - start:.0f} s, our cases {timed - compiled:.0f} s"
        f" and the peers {time.monotonic() - timed:.0f} s."
    )
    if len(results) < len(rows):
        sys.exit(f"{len(rows) - len(results)} cases were not timed.")


if __name__ == "__main__":
    main()
