"""Frozen records, and their form in JSON."""

import os
from typing import Any

import msgspec


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen record that goes to JSON and back."""


def builtin(value: Any) -> object:
    """A numpy scalar or a path as the built-in value that it stands for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value


def to_builtins(record: object) -> Any:
    """Records as the dictionaries and lists that JSON holds."""
    return msgspec.to_builtins(record, enc_hook=builtin)
