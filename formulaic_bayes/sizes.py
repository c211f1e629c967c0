"""Array sizes rounded up, so that like tables share a compiled program."""


def rounded_up(size: int, bits: int = 2, step: int = 1) -> int:
    """The least size, no smaller, that is `step` times a number of so many significant `bits`.

    One bit gives the powers of two; two give 1, 2, 3, 4, 6, 8, 12, 16, 24, …; and so on.
    """
    step <<= max((-(-size // step) - 1).bit_length() - bits, 0)
    return -(-size // step) * step
