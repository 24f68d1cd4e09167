"""Bitmaps with one bit for each byte of a text, 64 to a word, which make a scan several times cheaper than a parse.

This is the structural index of simdjson (Langdale and Lemire, 2019), written in numpy.
"""

import numpy as np


def where_equal(codes: np.ndarray, *values: int) -> np.ndarray:
    """Mark the bytes that have one of `values`."""
    marks = np.zeros(len(codes) // 64 + 1, "<u8")
    for value in values:
        found = np.packbits(codes == value, bitorder="little")
        marks.view(np.uint8)[: len(found)] |= found
    return marks


def positions(marks: np.ndarray) -> np.ndarray:
    """Where the marks are. Quickest when they are few."""
    words = np.flatnonzero(marks != 0)
    marked = marks[words]
    # Most lines are longer than a word, and the bits below a word's only mark count its place.
    if not (marked & (marked - 1)).any():
        return words * 64 + np.bitwise_count(marked - 1)
    found = np.flatnonzero(np.unpackbits(marked.view(np.uint8), bitorder="little").view(bool))
    return words[found >> 6] * 64 + (found & 63)


def count_before(marks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How many marks come before each of `places`."""
    words = places >> 6
    return np.cumsum(np.bitwise_count(marks), dtype=np.int64)[words] - np.bitwise_count(
        marks[words] >> (places & 63).astype(np.uint64)
    )


def following(marks: np.ndarray, *, first: bool = False) -> np.ndarray:
    """Mark the byte after each marked one, and the first byte if asked."""
    moved = marks << 1
    moved[1:] |= marks[:-1] >> 63
    moved[0] |= int(first)
    return moved


def between(marks: np.ndarray) -> np.ndarray:
    """Mark from the first, third, fifth... mark up to, but not including, the next: a prefix XOR."""
    odd = marks.copy()
    for distance in (1, 2, 4, 8, 16, 32):
        odd ^= odd << distance
    odd[1:] ^= -np.bitwise_xor.accumulate(odd[:-1] >> 63)
    return odd
