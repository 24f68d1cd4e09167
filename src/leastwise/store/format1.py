"""Format 1, which leastwise 0.1.0 wrote. It has format 2's keys, but for what `migrate` changes."""

import base64

import numpy as np

from leastwise.store.coding import Stored


def migrate(model: Stored) -> Stored:
    """Its arrays are bare doubles in base64, and `factor` is only the upper triangle, row by row."""
    estimates = model["estimates"]
    width = 1 + sum(len(term["names"]) for term in model["design"]["terms"])
    for key in ("shift", "beta", "means", "tripwire", "factor"):
        if estimates[key] is not None:
            doubles = np.frombuffer(base64.b64decode(estimates[key]), "<f8")
            filled = np.tri(width, dtype=bool).T if key == "factor" else np.ones(width, bool)
            estimates[key] = np.zeros(filled.shape)
            estimates[key][filled] = doubles
    return model
