"""Convolution, its gradients, and the pieces of a lowering.

The peer is PyTorch at the same precision on the same NCHW arrays, with cuDNN's autotuning.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from frame import BYTES, Call, Peer, Row, dtype, floor, torch

# An H100's multiply-adds in a microsecond, with every weight and with sparse ones.
DENSE_RATE = {"f32": 33.5e6, "f64": 33.5e6, "tf32": 247e6, "f16": 495e6, "bf16": 495e6}
SPARSE_RATE = {"f32": 33.5e6, "f64": 17e6, "f16": 33.5e6, "bf16": 33.5e6}

PASSES = ["conv", "conv_backward_data", "conv_backward_filter"]
POINTWISE = "c64h56k256 c256h56k64 c1024h14k256 c512h7k2048 c256h56k512s2 c2048h1k1000"
WINDOWS = """c256h14k256r3 c128h56k128r3s2 c3h224k64r7s2 c48h35k64r5 c160h17k192r1t7
    c256h33k256r3d4 c67h53w59k131r3"""
NARROW = """c128h56r3g128 c96h112r3s2g96 c576h14r3g576 c192h28r7g192 c256h1w2048r1t5g256
    c256h28k256r3g32 c128h56k128r3g32 c64h112k3r3"""
# One of each kind, for the other types and batches.
FEW = "c64h56k256 c256h14k256r3 c128h56k128r3s2 c128h56r3g128 c256h28k256r3g32"
UNFOLDED = """n1c1h1 n1c64h56r3 n3c256h14r3 n32c64h56r3 n32c3h224r7s2 n32c48h35r5
    n32c160h17r1t7 n31c67h53w59r3 n8c256h33r3d4 n32c256h56s2 n320c64h56r3"""


@dataclass(frozen=True)
class Case:
    """What the name of a case says. docs/lowering.md has the grammar."""

    name: str

    @property
    def operation(self) -> str:
        return self.name.split("/")[0]

    @property
    def kind(self) -> str:
        return self.name.split("/")[1]

    def has(self, flag: str) -> bool:
        return flag in self.name.split("/")

    def setting(self, key: str) -> float:
        found = re.search(rf"/{key}=([\d.]+)", self.name)
        return float(found[1]) if found else 0

    def sizes(self, letters: str) -> list[int]:
        pairs = re.findall(r"([a-z])(\d+)", self.name.split("/")[2])
        given = {letter: int(size) for letter, size in pairs}
        like = {"w": "h", "k": "g", "t": "r"}
        return [given.get(it, given.get(like.get(it, it), 1)) for it in letters]

    def window(self) -> dict[str, list[int]]:
        r, t, s, d = self.sizes("rtsd")
        padding = [d * (r // 2), d * (t // 2)]
        return {"stride": [s, s], "padding": padding, "dilation": [d, d]}

    def shapes(self) -> list[list[int]]:
        """The images, the filter, the features, and PyTorch's im2col matrix."""
        n, c, h, w, k, r, t, s, d, g = self.sizes("nchwkrtsdg")
        p, q = (
            (side + d * (1 - taps % 2) - 1) // s + 1 for side, taps in [(h, r), (w, t)]
        )
        return [[n, c, h, w], [k, c // g, r, t], [n, k, p, q], [n, c * r * t, p * q]]

    def random(self, shape: list[int], zeros: float = 0) -> Any:
        offset = int(self.setting("offset"))
        flat = torch.randn(offset + prod(shape), dtype=dtype(self.kind), device="cuda")
        if zeros:
            flat *= torch.rand(flat.shape, device="cuda") >= zeros / 100
        return flat[offset:].view(shape)

    def row(self, peer: Any, read: float, written: float, products: float = 0) -> Row:
        """Arrays are counted in elements. Of the `products`, those with zeros need no time."""
        size, kept = BYTES[self.kind], 1 - self.setting("zeros") / 100
        us = products / DENSE_RATE["tf32" if self.has("tf32") else self.kind]
        us = min(us, kept * products / SPARSE_RATE[self.kind]) if kept < 1 else us
        waiting = self.has("waiting")
        least = floor(read * size, written * size, arithmetic_us=us, waiting=waiting)
        queued = self.operation not in ("to_csr", "to_dense", "csr_product")
        return Row(
            self.name, least, peer and Peer("PyTorch", partial(peer, self), queued)
        )


def convolve(case: Case) -> Call:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = case.has("tf32")
    x, w, y = map(case.random, case.shapes()[:3])
    steps, groups = case.window().values(), case.sizes("g")[0]
    if case.operation == "conv_backward_bias":
        return lambda _: y.sum((0, 2, 3))
    if case.operation != "conv":
        data = case.operation == "conv_backward_data"
        rest = (*steps, False, [0, 0], groups, [data, not data, False])
        return lambda _: torch.ops.aten.convolution_backward(y, x, w, None, *rest)
    if case.has("fused"):
        bias = case.random(case.sizes("k"))
        return lambda _: torch.conv2d(x, w, bias, *steps, groups).add_(y).relu_()
    return lambda _: torch.conv2d(x, w, None, *steps, groups)


def lower(case: Case) -> Call:
    images, weights, features, matrix = case.shapes()
    if case.operation == "col2im":
        x, fold = case.random(matrix), torch.nn.functional.fold
        return lambda _: fold(x, images[2:], weights[2:], **case.window())
    if case.operation == "csr_product":
        a = case.random(weights, case.setting("zeros")).flatten(1).to_sparse_csr()
        x = case.random([matrix[1], matrix[0] * matrix[2]])
        return lambda _: a @ x
    if case.operation.startswith("reorg"):
        x = case.random(features)
        return lambda _: x.transpose(0, 1).clone(memory_format=torch.contiguous_format)
    x, unfold = case.random(images), torch.nn.functional.unfold
    return lambda _: unfold(x, weights[2:], **case.window())


def convert(case: Case) -> Call:
    size = [int(case.setting(key)) for key in ("rows", "cols")]
    dense = case.random(size, case.setting("zeros"))
    if case.operation == "to_csr":
        return lambda _: dense.to_sparse_csr()
    sparse = dense.to_sparse_csr()
    return lambda _: sparse.to_dense()


def layer_row(name: str) -> Row:
    case = Case(name)
    images, weights, features, matrix = map(prod, case.shapes())
    k, r, s = case.sizes("krs")
    products = features * weights / k
    # A stride skips rows of the images, but no part of a sector.
    read, entry = images * min(1, r / s), 1 + 4 / BYTES[case.kind]
    kept = 1 - case.setting("zeros") / 100
    if case.setting("csr_images"):
        read = images * entry * (1 - case.setting("csr_images") / 100)
    read_weights = weights * min(1, kept * entry)
    match case.operation:
        case "conv":
            read += read_weights + features * case.has("fused")
            return case.row(convolve, read, features, products)
        case "conv_backward_data":
            return case.row(convolve, features + read_weights, images, products)
        case "conv_backward_filter" | "conv_backward_values":
            return case.row(convolve, read + features, weights * kept, products)
        case "conv_backward_bias":
            return case.row(convolve, features, k)
        case "conv_update":
            return case.row(None, weights * kept, weights * kept)
        case "im2col":
            return case.row(lower, read, matrix)
        case "im2col_csr":
            return case.row(lower, images * kept * entry, matrix)
        case "col2im":
            return case.row(lower, matrix, images)
        case "csr_product":
            return case.row(lower, matrix + read_weights, features, products)
    return case.row(lower, features, features)


def matrix_row(name: str) -> Row:
    case, size = Case(name), BYTES[Case(name).kind]
    dense = case.setting("rows") * case.setting("cols")
    entries = dense * (1 - case.setting("zeros") / 100)
    sparse = entries * (1 + 4 / size) + case.setting("rows") * 8 / size
    match case.operation:
        case "to_csr":
            return case.row(convert, dense, sparse)
        case "to_dense":
            return case.row(convert, sparse, dense)
        case "csr":
            return Row(name, floor(sparse * size, sparse * size, waiting=True))
    return case.row(None, entries, 0)


def cases(
    operations: list[str], kinds: str, layers: str, form: str = "{}"
) -> list[str]:
    return [
        f"{operation}/{kind}/{form.format(layer)}"
        for layer in layers.split()
        for kind in kinds.split()
        for operation in operations
    ]


def plans() -> Iterator[str]:
    yield from cases(PASSES, "f32 f16", f"{POINTWISE} {WINDOWS} {NARROW}", "n32{}")
    yield from cases(
        PASSES, "f32", "c64h56k256 c1024h14k256 c256h14k256r3", "n32{}/tf32"
    )
    yield from cases(PASSES, "f32", FEW, "n1{}")
    yield from cases(PASSES, "f16", FEW, "n3{}")
    yield from cases(PASSES, "f64", FEW, "n32{}")
    yield from cases(PASSES, "bf16", "c256h14k256r3 c128h56r3g128 c256h56k64", "n32{}")
    yield from cases(PASSES, "f32", "n1c1h1 n320c64h56k64r3 n320c128h56r3g128")
    yield from cases(["conv"], "f32 f16", FEW, "n32{}/fused")
    yield from cases(["conv"], "f32", "n32c256h14k256r3/csr_images=90")
    sparse = f"c64h56k256 c1024h14k256 c512h7k2048 {WINDOWS}"
    yield from cases(PASSES[:2], "f32", sparse, "n32{}/zeros=95")
    yield from cases(PASSES[:2], "f16 f64", "n32c256h14k256r3/zeros=98")
    yield from cases(PASSES[:2], "f32", "c256h14k256r3 c64h56k256", "n1{}/zeros=95")
    yield from cases(["conv"], "f32", "n32c256h14k256r3/zeros=95/method=lowering")
    for zeros in (90, 99.5):
        form = f"n32{{}}/zeros={zeros}"
        yield from cases(["conv_backward_values"], "f32 f16", "c256h14k256r3", form)
    biases = """n1k1h1 n32k64h56 n32k2048h7 n3k131h53w59 n320k64h56 n32k3h224
        n32k64h56/offset=1"""
    yield from cases(["conv_backward_bias"], "f32 f16", biases)
    yield from cases(["conv_backward_bias"], "f64 bf16", "n32k256h56")
    updates = "c512h7k512r3 c512h7k512r3/zeros=95 c128h56r3g128"
    yield from cases(["conv_update"], "f32 f16", updates, "n32{}")


def pieces() -> Iterator[str]:
    layers = f"{UNFOLDED} n32c64h56r3/offset=1 n32c64h56r3/waiting"
    for kinds, some in [("f32 f16", layers), ("f64 bf16", "n32c64h56r3")]:
        yield from cases(["im2col", "col2im"], kinds, some)
        yield from cases(["im2col_csr"], kinds, some, "{}/zeros=90")
    planes = """n1k1h1 n3k131h53w59 n32k256h56 n32k2048h7 n31k131h53w59 n320k256h56
        n4096k4096h1 n32k256h56/offset=1 n32k256h56/waiting"""
    yield from cases(["reorg"], "f32 f16", planes)
    yield from cases(["reorg_back"], "f64 bf16", "n32k256h56 n32k2048h7")
    products = """n1c1h1k1 n1c256h14k256r3 n32c128h28k128r3 n31c67h53w59k131r3 n1c8192h1k8192
        n16c8192h1k8192 n32c128h28k128r3/offset=1 n32c128h28k128r3/waiting"""
    yield from cases(["csr_product"], "f32 f16", products, "{}/zeros=95")
    yield from cases(["csr_product"], "f64 bf16", "n32c128h28k128r3/zeros=95")


def conversions() -> Iterator[str]:
    both, square = ["to_csr", "to_dense"], "rows=8192/cols=8192"
    sizes = f"""rows=1/cols=1 rows=1009/cols=1013 {square} rows=3/cols=20000003
        rows=20000003/cols=3 {square}/offset=1 {square}/waiting"""
    yield from cases(both, "f32 f16", sizes, "{}/zeros=90")
    yield from cases(both, "f32", f"{square}/zeros=0 {square}/zeros=99.9")
    yield from cases(
        [*both, "csr", "count_nonzero_csr"], "f64 bf16", f"{square}/zeros=90"
    )


def rows() -> Iterator[Row]:
    yield from map(layer_row, [*plans(), *pieces()])
    yield from map(matrix_row, conversions())
    yield from map(layer_row, cases(PASSES, "f32 f16", "n32c64h56k256/offset=1"))
