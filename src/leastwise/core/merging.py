"""How the results of two batches become one. The earlier rows are always on the left."""

from typing import Any


def merge(left: Any, right: Any) -> Any:
    """Dictionaries merge by key and tuples by place; None is nothing; anything else adds."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, dict):
        for key, value in right.items():
            left[key] = merge(left.get(key), value)
        return left
    if isinstance(left, tuple):
        return tuple(map(merge, left, right))
    return left + right
