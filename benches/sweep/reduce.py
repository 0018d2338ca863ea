"""Reductions: every kernel of every type once, then sizes and shapes for a few."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from frame import BYTES, Call, Peer, Row, dtype, floor, torch

FLOATS = ["f16", "bf16", "f32", "f64"]
# As in benches/kernels/reduce/pool.rs: inputs of this many elements rotate over that much memory.
LARGE = 2**18
POOL_BYTES = 2**30
USUAL_BYTES = 2**28


@dataclass(frozen=True)
class Case:
    """`shape` is empty for a whole array. `size` is a matrix's columns, or a segment's length."""

    operation: str
    kind: str
    n: int
    shape: str = ""
    size: int = 0
    stride: int = 0
    offset: int = 0
    flags: str = ""

    def name(self) -> str:
        prefix = f"{self.shape}_" if self.shape in ("row", "col", "segment") else ""
        key = "cols" if self.shape in ("row", "col") else "len"
        settings = {key: self.size, "stride": self.stride, "offset": self.offset}
        parts = [prefix + self.operation, self.kind, f"n={self.n}"]
        parts += [f"{key}={value}" for key, value in settings.items() if value]
        return "/".join(parts + self.flags.split())

    def rows(self) -> int:
        return self.n // (self.stride or self.size)

    def floor_us(self) -> float:
        item, wide = BYTES[self.kind], self.kind[0] in "iu" or self.kind == "f64"
        result = 8 if wide else 4
        if self.operation in ("min", "max"):
            result = item
        elif self.operation in ("argmin", "argmax", "count_nonzero"):
            result = 8
        read, written = self.n * item, 0
        if self.operation in ("dot", "exact_dot", "exact_add_products"):
            read *= 2
        elif self.operation == "scale_many":
            written = read
        elif self.shape == "segment":
            # Each segment's bounds are read too.
            read, written = read + 8 * self.rows(), result * self.rows()
        elif self.shape in ("row", "col"):
            # Memory is read in sectors of 32 bytes.
            sectors = -(-self.size * item // 32) * 32
            read = self.rows() * min(sectors, (self.stride or self.size) * item)
            written = result * (self.rows() if self.shape == "row" else self.size)
            # The position of a lone element is 0, whatever it is.
            if self.operation.startswith("arg") and written == result * self.n:
                read = 0
        return floor(read, written, waiting="waiting" in self.flags)

    def row(self) -> Row:
        peer = Peer("PyTorch", partial(pytorch, self)) if self.has_peer() else None
        return Row(self.name(), self.floor_us(), peer)

    def has_peer(self) -> bool:
        """PyTorch has no exact sums, and few operations on unsigned types, segments and lists."""
        if self.shape == "segment":
            known = self.operation in ("sum", "max", "mean")
            return known and self.kind in FLOATS and "giant" not in self.flags
        if self.shape == "list":
            return self.operation in ("norm_many", "scale_many") and not self.flags
        return not self.operation.startswith("exact") and self.kind[0] != "u"


@lru_cache(maxsize=1)
def pool(kind: str) -> Any:
    """Room for two of the largest inputs."""
    x = torch.empty(6 * POOL_BYTES // BYTES[kind], device="cuda", dtype=dtype(kind))
    return x.normal_() if kind in FLOATS else x.random_(-1000, 1000)


def inputs(case: Case) -> Callable[[int], Any]:
    """The slice of the pool for each call."""
    pitch = -(-case.n // 64) * 64
    slices = POOL_BYTES // BYTES[case.kind] // pitch if case.n >= LARGE else 1
    starts = [i * pitch + case.offset for i in range(max(2, min(slices, 100)))]
    views = [pool(case.kind)[start : start + case.n] for start in starts]
    if case.shape in ("row", "col"):
        size, stride = (case.rows(), case.size), (case.stride or case.size, 1)
        views = [view.as_strided(size, stride) for view in views]
    return lambda call: views[call % len(views)]


def offsets(case: Case) -> Any:
    """Lengths of the same distribution as the benchmark's."""
    lengths = torch.full((case.rows() + 1,), float(case.size), device="cuda")
    if "uneven" in case.flags:
        lengths = (lengths / 3 * (1 - torch.rand_like(lengths)) ** (-2 / 3)).ceil()
    ends = lengths.long().cumsum(0).clamp(max=case.n)
    return torch.cat([ends.new_zeros(1), ends])


def pytorch(case: Case) -> Call:
    x, operation = inputs(case), case.operation
    if case.shape == "list":
        lists = [list(x(call).split(case.size)) for call in range(4)]
        if operation == "scale_many":
            return lambda call: torch._foreach_mul_(lists[call % 4], -1.0)
        return lambda call: torch.nn.utils.get_total_norm(lists[call % 4], foreach=True)

    dim = {"row": 1, "col": 0}.get(case.shape)
    wide = torch.float32 if BYTES[case.kind] == 2 else None
    ends = offsets(case) if case.shape == "segment" else None
    calls: dict[str, Call] = {
        "sum": lambda i: x(i).sum(dim, dtype=wide),
        "mean": lambda i: x(i).mean(dim, dtype=wide),
        "min": lambda i: x(i).amin(() if dim is None else dim),
        "max": lambda i: x(i).amax(() if dim is None else dim),
        "argmin": lambda i: x(i).argmin(dim),
        "argmax": lambda i: x(i).argmax(dim),
        "count_nonzero": lambda i: x(i).count_nonzero(dim),
        "any": lambda i: x(i).any(),
        "all": lambda i: x(i).all(),
        "norm": lambda i: torch.linalg.vector_norm(x(i), dim=dim, dtype=wide),
        "dot": lambda i: x(2 * i).dot(x(2 * i + 1)),
        "segment": lambda i: torch.segment_reduce(
            x(i), operation, offsets=ends, unsafe=True
        ),
    }
    calls["sum_squares"] = calls["norm"]
    call: Callable[[int], Any] = calls["segment" if ends is not None else operation]
    if "waiting" in case.flags and not case.shape:
        return lambda i: call(i).item()
    return call


def every_kernel(kind: str) -> Iterator[Case]:
    """Each reduction of one type, in each of the three kernels and on the paths for odd shapes."""
    n = USUAL_BYTES // BYTES[kind]
    operations = ["sum", "max", "argmin", "count_nonzero"] + ["norm"] * (kind in FLOATS)
    for operation in operations:
        yield Case(operation, kind, n + 3, offset=1)
        for cols in [3, 37, 1001]:
            yield Case(operation, kind, n, "row", cols)
        yield Case(operation, kind, n, "col", 1001)
        yield Case(operation, kind, n, "segment", 100, flags="uneven")
    if kind in FLOATS:
        for operation in ["dot", "exact_sum", "exact_add"]:
            yield Case(operation, kind, n + 3, offset=1)
        for size in [1, 100_003]:
            yield Case("exact_sum", kind, size)
        yield Case("exact_sum", kind, n, flags="wide")
        for operation in ["sum", "norm", "max_abs", "scale"]:
            yield Case(f"{operation}_many", kind, n // 2, "list", 1_000_003)


def shapes(kind: str, operation: str) -> Iterator[Case]:
    """Very tall to very wide matrices, and segments of all lengths."""
    n = USUAL_BYTES // BYTES[kind]
    for cols in [
        1,
        2,
        5,
        8,
        9,
        17,
        32,
        40,
        65,
        129,
        257,
        520,
        1024,
        2053,
        100_003,
        n // 3,
    ]:
        yield Case(operation, kind, n, "row", cols)
    for cols in [1, 2, 3, 5, 8, 17, 32, 65, 256, 257, 4099, 2**14, 100_003]:
        yield Case(operation, kind, n, "col", cols)
    for count in [1, 3, 37, 150]:
        yield Case(operation, kind, n, "col", n // count)


def more_of_f32() -> Iterator[Case]:
    n, case = USUAL_BYTES // 4, partial(Case, kind="f32")
    for operation in ["min", "argmax", "mean", "sum_squares", "any", "all"]:
        yield case(operation, n=n + 3)
    for size in [1, 31, 1009, 8191, 100_003, 1_000_003, 10_000_019, 10 * n + 1]:
        for operation in ["sum", "argmax", "dot", "exact_sum_squares"]:
            yield case(operation, n=size)
    for operation in ["exact_sum_squares", "exact_dot", "exact_add_products"]:
        yield case(operation, n=n + 3, offset=1)
        yield case(operation, n=n, flags="wide")
    for size in [1009, n]:
        for operation in ["sum", "argmax", "any", "dot", "exact_sum", "exact_dot"]:
            yield case(operation, n=size, flags="waiting")
        for shape in ["row", "col", "segment"]:
            yield case("sum", n=size, shape=shape, size=100, flags="waiting")
    for shape in ["row", "col"]:
        for size, cols in [(1, 1), (10**4, 100), (10**6, 10), (10**6, 1000)]:
            yield case("sum", n=size, shape=shape, size=cols)
        for size, cols in [(10**6, 10**5), (10 * n, 1001)]:
            yield case("sum", n=size, shape=shape, size=cols)
        for cols, stride in [(3, 4), (100, 128), (1000, 1001)]:
            yield case("sum", n=n, shape=shape, size=cols, stride=stride)
        yield case("mean", n=n, shape=shape, size=8)
        yield case("sum", n=n, shape=shape, size=256, offset=1)

    segments = partial(case, "sum", shape="segment")
    for length in [10, 32, 33, 256, 300, 1100, 2049, 5000, 100_003, n // 3]:
        yield segments(n=n, size=length)
    for length in [10, 30, 1000, 10_000, 1_000_000]:
        yield segments(n=n, size=length, flags="uneven")
    yield segments(n=n, size=100, flags="giant")
    yield segments(n=n // 8, size=1)
    yield segments(n=n // 4, size=3, flags="uneven")
    for size in [1, 10_000, 1_000_000]:
        yield segments(n=size, size=min(size, 100), flags="uneven")

    for size, length in [(1, 1), (10**5, 100), (10**7, 10_007), (n, n // 3)]:
        for operation in ["norm_many", "scale_many", "clip_norm"]:
            yield case(operation, n=size, shape="list", size=length)
    yield case("norm_many", n=n, shape="list", size=100_000, flags="uneven")
    yield case("norm_many", n=n, shape="list", size=10**6, flags="waiting")


def rows() -> Iterator[Row]:
    # Cases of one type are together, since they share their data.
    for kind in BYTES:
        cases = list(every_kernel(kind))
        if kind in ("f16", "f32", "f64"):
            cases += shapes(kind, "sum")
        if kind == "f32":
            cases += [*shapes(kind, "argmax"), *more_of_f32()]
        yield from (case.row() for case in cases)
    # A plan's floor is the upload of its table, at about 50 GB/s.
    yield Row("segments/n=1000/len=10/waiting", floor(0, waiting=True))
    upload_us = 8 * 2**24 / 100 / 5e4
    yield Row(
        "segments/n=16777216/len=100/uneven/waiting",
        floor(0, arithmetic_us=upload_us, waiting=True),
    )
