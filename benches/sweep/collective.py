"""The collectives on whole buffers."""

from collections.abc import Iterator
from functools import partial

from frame import Call, Peer, Row, floor, torch


def pytorch(operation: str, n: int, block: int) -> Call:
    """PyTorch gets the whole runs only."""
    kind = torch.uint8 if operation == "block_votes" else torch.int32
    x = torch.randint(0, 2, (max(n // block, 1), block), dtype=kind, device="cuda")
    if operation == "butterfly_max":
        return lambda _: x.amax(1, keepdim=True).expand_as(x).contiguous()
    if operation == "block_votes":
        return lambda _: x.count_nonzero(1)
    return lambda _: x.flip(1)


def row(operation: str, n: int, block: int, rest: str = "") -> Row:
    size = f"n={n}" if operation == "butterfly_max" else f"n={n}/block={block}"
    moved = (n, 12 * n / block) if operation == "block_votes" else (4 * n, 4 * n)
    return Row(
        f"{operation}/{size}{rest}",
        floor(*moved, waiting="waiting" in rest),
        Peer("PyTorch", partial(pytorch, operation, n, block)),
    )


def rows() -> Iterator[Row]:
    usual = {"butterfly_max": 32, "block_votes": 256, "block_reverse": 256}
    for operation, block in usual.items():
        for n in [1, 100_003, 2**24, 167_772_161]:
            yield row(operation, n, block)
        yield row(operation, 2**26, block, "/offset=1")
        for n in [1000, 2**24]:
            yield row(operation, n, block, "/waiting")
    for operation in ["block_votes", "block_reverse"]:
        for block in [1, 7, 32, 100, 1000, 1024]:
            yield row(operation, 2**26, block)
