"""Whole numbers that name things, such as stores and postcodes, and measure nothing."""

import re

import numpy as np

_THINGS = "store|shop|branch|outlet|site|plant|region|district|county|dept|department|school|hospital|clinic|firm"
_THINGS += "|company|brand|product|item|vendor|supplier|team|station|route|ward|state|country|city|zone|batch|lot"
_CODE = re.compile(
    rf"(?:{_THINGS})(?: ?(?:no|nr|nbr|num|number|id|code))?|(?:.* )?(?:id|code|sku|zip|zipcode|postcode|postalcode"
    r"|pincode|fips|plz|naics|sic)"
)
_ROWS_EACH = 3


def is_code(name: str, values: np.ndarray, rows: float) -> bool:
    """Whether a column is named as a code, and its first `values` are whole and would repeat among so many `rows`."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()
    values = values[~np.isnan(values)]
    if not _CODE.fullmatch(words) or (values % 1).any() or (values < 0).any():
        return False
    return len(np.unique(values)) <= min(rows / _ROWS_EACH, 0.8 * len(values))
