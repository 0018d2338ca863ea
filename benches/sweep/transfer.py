"""Uploads and downloads, from and to ordinary and pinned memory."""

from collections.abc import Iterator
from functools import partial

from frame import WAIT_US, Call, Peer, Row, torch

# What an H100's bus carries in a microsecond, one way, as measured.
BUS_BYTES = 55e3


def pytorch(operation: str, size: int, form: str) -> Call:
    host = torch.ones(size, dtype=torch.uint8, pin_memory=form == "/pinned")
    device = host.cuda()
    source, target = (host, device) if operation == "upload" else (device, host)
    if form:
        return lambda _: target.copy_(source, non_blocking=form == "/pinned")
    return lambda _: source.to(target.device)


def rows() -> Iterator[Row]:
    for operation in ["upload", "download"]:
        for size in [1, 65_537, 1_000_003, 2**22, 2**23, 2**24 + 1, 2**27]:
            for form in ["", "/to", "/pinned"]:
                prepare = partial(pytorch, operation, size, form)
                yield Row(
                    f"{operation}/bytes={size}{form}",
                    WAIT_US + size / BUS_BYTES,
                    Peer("PyTorch", prepare, queued=False),
                )
