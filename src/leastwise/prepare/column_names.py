"""What a column's name says of it: that it numbers rows, holds codes or measures a quantity."""

import re
from functools import lru_cache

_ROW_NAMES = "row|line|record|obs|observation|instance|instant|entry|sample|serial|sequence|seq|index|idx|rank|sl|sr"
_CASES = "account|case|client|customer|employee|item|member|order|patient|product|student|subject|transaction|user"
_CASES += "|respondent|participant|person|invoice|ticket|phone|card|policy|reference|registration|roll"
_PLACES = "store|shop|branch|outlet|site|plant|region|district|county|dept|department|hospital|clinic|firm"
_PLACES += "|company|brand|vendor|supplier|team|station|route|ward|state|country|city|zone|batch"
_NUMBER = "(no|nr|nbr|num|number|code)"
# These patterns match a whole name, as its words in lower case with a space between them.
_ID = re.compile(rf"(.* )?([pug]?id|uuid|guid|key|serial|ref|sku)|id .*|.*({_CASES})id")
_NUMBERED_CASE = re.compile(
    rf"{_CASES}|{_ROW_NAMES}|((.* )?({_CASES}|{_ROW_NAMES}|s) ?)?{_NUMBER}|rowid|rownames|level 0|编号|序号|番号"
)
_NUMBERED = re.compile(rf".* {_NUMBER}")
# Joined to its word, as in PARCELNO, the ending may be part of another, as in casino.
_JOINED_NUMBER = re.compile(rf".*{_NUMBER}")
_CODE = re.compile(
    rf"{_PLACES}|({_PLACES}|school|product|item|lot) ?({_NUMBER}|id)"
    "|(.* )?(id|code|sku|zip|zipcode|postcode|postalcode|pincode|fips|plz)"
)
_QUANTITY = re.compile(
    r"(.* )?(age|t|time|timestamp|(day|week|month|year|hour|minute|second)s?|period|dose|temperature|depth|distance"
    "|[mk]?g|ml|[mck]?m|h|min|sec|ms|pct|percent)( .*)?"
)
_UNNAMED = re.compile(r"Unnamed: \d+|\.\.\.\d+")
_STORED_INDEX = re.compile(r"__index_level_\d+__")


def is_stored_index(name: str) -> bool:
    """Whether pandas wrote a frame's unnamed index under this name."""
    return bool(_STORED_INDEX.fullmatch(name))


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def is_named_as_id(name: str) -> bool:
    return _matches(_ID, name)


def names_rows(name: str) -> bool:
    """Whether distinct values under this name, such as `Row` or `invoice_no`, can only be an identifier."""
    return is_named_as_id(name) or is_unnamed(name) or _matches(_NUMBERED_CASE, name) or name in ("#", "№")


def is_named_as_code(name: str) -> bool:
    return _matches(_CODE, name)


def is_named_as_quantity(name: str) -> bool:
    return _matches(_QUANTITY, name)


def ends_in_number(name: str, *, joined: bool) -> bool:
    """Whether it ends like `Reynolds number`, or with `joined` also like `PARCELNO`."""
    return _matches(_JOINED_NUMBER if joined else _NUMBERED, name)


def _matches(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(" ".join(words_of(name))))


@lru_cache(maxsize=1_024)
def words_of(name: str) -> tuple[str, ...]:
    return tuple(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().strip(" ._()[]")))
