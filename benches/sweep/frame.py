"""What a family of the sweep is made of: rows, their floors and their peers."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# An H100's limits, as measured. Rates are for one microsecond.
LAUNCH_US = 1.0  # an empty kernel in a graph
WAIT_US = 7.0  # a launch and a wait: an estimate, as our quickest such call takes 10
READ_BYTES = 3.192e6
COPY_BYTES = 3.012e6  # read plus written

BYTES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
BYTES |= {"i32": 4, "u32": 4, "i64": 8, "u64": 8}


class Lazy:
    """A module that is imported on first use, so that rows can be listed without it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


torch = Lazy("torch")

# One call of a peer. It gets its place in the batch, by which it can rotate over inputs.
Call = Callable[[int], object]


@dataclass(frozen=True)
class Peer:
    name: str
    # Makes the inputs on the device. This is not timed.
    prepare: Callable[[], Call]
    # False for a call that a CUDA graph cannot hold. The host's clock then times it.
    queued: bool = True


@dataclass(frozen=True)
class Row:
    # A case of `cargo bench --bench kernels`. With `/waiting`, the host's clock times its peer too.
    case: str
    floor_us: float
    peer: Peer | None = None

    @property
    def waiting(self) -> bool:
        return "waiting" in self.case.split("/")


def floor(
    read: float, written: float = 0, *, arithmetic_us: float = 0, waiting: bool = False
) -> float:
    """The least time for a call that moves these bytes and does that much arithmetic."""
    work = max(read / READ_BYTES, (read + written) / COPY_BYTES * (written > read / 16))
    work = max(work, arithmetic_us)
    return work + WAIT_US if waiting else max(work, LAUNCH_US)


def dtype(name: str) -> Any:
    """PyTorch's type for one of ours."""
    kinds = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}
    return getattr(torch, kinds[name[:-2]] + name[-2:])
