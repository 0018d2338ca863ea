"""256-bit arithmetic. Neither PyTorch nor CuPy has any, so these rows have floors alone."""

from collections.abc import Iterator

from frame import Row, floor

# An H100's limb products in a microsecond: 61,000 Montgomery products of 136.
MULTIPLIES = 8.3e6
USUAL = 2**22 + 1

# Inputs, bytes written and limb products, for an element. A division by a full-size number has one
# digit, and the remainder of a double-size one has eight.
INTEGER = {
    **dict.fromkeys(["add", "sub", "and", "or", "xor"], (2, 32, 0)),
    **dict.fromkeys(["shl", "shr", "signed_shr"], (2, 32, 0)),
    **dict.fromkeys(["div", "rem", "signed_div", "signed_rem"], (2, 32, 8)),
    **dict.fromkeys(["overflowing_add", "overflowing_sub"], (2, 33, 0)),
    "mul": (2, 32, 36),
    "square": (1, 32, 20),
    "widening_mul": (2, 64, 64),
    "div_rem": (2, 64, 8),
    "compare": (2, 1, 0),
    "leading_zeros": (1, 4, 0),
    "add_mod": (3, 32, 8),
    "mul_mod": (3, 32, 128),
    "pow": (2, 32, 16 * 20 + 21 * 36),
    "pow_mod": (3, 32, 256 * 100 + 64 * 128),
    "sum": (1, 0, 0),
    "dot": (2, 0, 36),
}
# The limb products in a field's product and in its square.
FIELDS = {
    "bn254_fr": (130, 102),
    "secp256k1_fp": (80, 52),
    "p256_fp": (64, 36),
    "bls12_381_fr": (136, 108),
    "bn254_fr/runtime": (136, 108),
}


def row(name: str, n: int, work: tuple[int, int, int], rest: str = "") -> Row:
    inputs, written, multiplies = work
    inputs -= "scalar" in rest
    least = floor(
        32 * inputs * n,
        written * n,
        arithmetic_us=multiplies * n / MULTIPLIES,
        waiting="waiting" in rest,
    )
    return Row(f"{name}/n={n}{rest}", least)


def integers() -> Iterator[Row]:
    for name, work in INTEGER.items():
        yield row(f"u256_{name}", 2**18 + 1 if "pow" in name else USUAL, work)
    for n in [1, 1009, 100_003, 1_000_003, 10 * USUAL]:
        for name in ["add", "div", "dot"]:
            yield row(f"u256_{name}", n, INTEGER[name])
    for name in ["div", "rem", "add_mod", "mul_mod"]:
        for rest in ["/divisor_bits=20", "/divisor_bits=128", "/scalar"]:
            yield row(f"u256_{name}", USUAL, INTEGER[name], rest)
    for n in [1009, USUAL]:
        yield row("u256_add", n, INTEGER["add"], "/waiting")


def fields() -> Iterator[Row]:
    for field, (mul, square) in FIELDS.items():
        power = 256 * square + 64 * mul
        yield row(f"field_pow/{field}", 2**18 + 1, (2, 32, power))
        for rest in ["", "/in_place"]:
            yield row(f"field_invert/{field}", 4 * USUAL, (1, 32, 3 * mul), rest)
        for name, multiplies in [("mul", mul), ("square", square)]:
            yield Row(f"field_{name}/{field}/chain", 2**24 * multiplies / MULTIPLIES)

    mul, square = FIELDS["bn254_fr"]
    calls = {
        "field_add": (2, 32, 0),
        "field_sub": (2, 32, 0),
        "field_neg": (1, 32, 0),
        "field_mul": (2, 32, mul),
        "field_square": (1, 32, square),
        "field_invert": (1, 32, 3 * mul),
        "field_sum": (1, 0, 0),
        "field_dot": (2, 0, 64),
        "to_montgomery": (1, 32, mul),
        "from_montgomery": (1, 32, 72),
    }
    for name, work in calls.items():
        for n in [1, 100_003, USUAL]:
            yield row(f"{name}/bn254_fr", n, work)
    for rest in ["/scalar", "/in_place"]:
        yield row("field_mul/bn254_fr", USUAL, calls["field_mul"], rest)
    for terms in [1, 3, 8]:
        work = (2 * terms, 32, 64 * terms + 72)
        yield row("field_sum_of_products/bn254_fr", USUAL, work, f"/terms={terms}")
    for bits in [3, 64]:
        work = (2, 32, (bits - 1) * square + bits // 4 * mul)
        for rest in [f"/exponent_bits={bits}", f"/exponent_bits={bits}/scalar"]:
            yield row("field_pow/bn254_fr", USUAL, work, rest)
    for n in [1009, USUAL]:
        yield row("field_sum/bn254_fr", n, calls["field_sum"], "/waiting")
        yield row("field_elements/bn254_fr", n, (1, 0, 0), "/waiting")


def rows() -> Iterator[Row]:
    yield from integers()
    yield from fields()
