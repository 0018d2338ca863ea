"""Times our cases with the benchmark binary, and the peers in the same way."""

import csv
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from frame import Call, Peer, torch

# As in benches/kernels/timer.rs, under `--quick`.
BATCH_US = 500
MAX_CALLS = 50
REPEATS = 3
WAITS = 9


def compile_kernels(binary: Path, cases: list[str]) -> None:
    """Fills the driver's cache. A process compiles one kernel at a time, so this starts many."""
    groups = defaultdict(list)
    for case in cases:
        groups[tuple(case.split("/")[:2])].append(case)
    count = min(len(os.sched_getaffinity(0)), len(groups), 16)
    shares = [list(groups.values())[first::count] for first in range(count)]
    jobs = [
        subprocess.Popen(
            [binary, "--quick", "--check", *(case for kin in share for case in kin)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for share in shares
    ]
    for job in jobs:
        job.wait()


def time_ours(binary: Path, cases: list[str]) -> dict[str, float]:
    """Microseconds for each case. One that fails is reported, and left out."""
    with tempfile.NamedTemporaryFile("r") as times:
        command = [str(binary), "--quick", "--csv", times.name, *cases]
        run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        for place, line in enumerate(run.stdout.splitlines()):
            if place == 0 or "FAILED" in line:
                print(line)
        return {row["case"]: float(row["us"]) for row in csv.DictReader(times)}


class PeerTimer:
    def __init__(self) -> None:
        torch.set_grad_enabled(False)
        torch.cuda.set_stream(torch.cuda.Stream())
        self.pool = torch.cuda.graph_pool_handle()
        # The last graph keeps the pool alive, so that the next one allocates nothing.
        self.graph: object = None

    def time(self, peer: Peer, waiting: bool) -> float:
        call = peer.prepare()
        call(0)
        torch.cuda.synchronize()
        rough = self.waited(call, 0)
        if peer.queued and not waiting:
            return self.replayed(call, rough)
        repeats = WAITS if rough < BATCH_US else REPEATS
        return statistics.median(self.waited(call, 1 + i) for i in range(repeats))

    @staticmethod
    def waited(call: Call, place: int) -> float:
        stream = torch.cuda.current_stream()
        start = time.perf_counter()
        # A number has come from the device, so its call has waited already.
        if not isinstance(call(place), int | float):
            stream.synchronize()
        return (time.perf_counter() - start) * 1e6

    def replayed(self, call: Call, rough: float) -> float:
        calls = max(1, min(MAX_CALLS, int(BATCH_US / rough)))
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self.pool)
        try:
            for place in range(calls):
                call(place)
        finally:
            graph.capture_end()
        self.graph = graph
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPEATS + 1)]
        for mark in marks:
            graph.replay()
            mark.record()
        torch.cuda.synchronize()
        times = (marks[i].elapsed_time(marks[i + 1]) for i in range(REPEATS))
        return float(statistics.median(times)) * 1e3 / calls
