"""The model file: versioned JSON that holds the recipe, the design, the estimates and the account."""

import hashlib
import json
import os
from typing import Literal

import msgspec
import numpy as np

from leastwise import __version__, limits
from leastwise.clean.recipe import Recipe
from leastwise.design.terms import Design
from leastwise.errors import LeastwiseError
from leastwise.files import replacing
from leastwise.model.results import Account, Estimates, Fitted
from leastwise.records import Record, builtin

VERSION = 1


class _Estimates(Record, frozen=True):
    """Arrays are little-endian doubles, which JSON carries as base64. `factor` is its upper triangle, row by row."""

    shift: bytes
    beta: bytes
    means: bytes
    factor: bytes | None
    sigma: float | None
    smearing: float
    threshold: float
    tripwire: bytes | None


class _Model(Record, frozen=True):
    recipe: Recipe
    design: Design
    estimates: _Estimates
    account: Account


class _File(msgspec.Struct):
    """`checksum` covers the model's content, not its spacing or key order, so the file may be reformatted."""

    format: Literal["leastwise model"]
    version: int
    written_by: str = ""
    checksum: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    given = fitted.estimates
    factor = None if given.factor is None else _packed(given.factor[_upper(len(given.beta))])
    arrays = _packed(given.shift), _packed(given.beta), _packed(given.means)
    tripwire = None if given.tripwire is None else _packed(given.tripwire)
    estimates = _Estimates(*arrays, factor, given.sigma, given.smearing, given.threshold, tripwire)
    model = msgspec.json.encode(_Model(fitted.recipe, fitted.design, estimates, fitted.account), enc_hook=builtin)
    text = msgspec.json.encode(_File("leastwise model", VERSION, __version__, _checksum(model), msgspec.Raw(model)))
    _require_size(len(text), path)
    with replacing(path) as scratch:
        scratch.write_bytes(text + b"\n")


def load(path: str | os.PathLike[str]) -> Fitted:
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            _require_size(os.fstat(stream.fileno()).st_size, path)
            text = stream.read(limits.MODEL_FILE_BYTES + 1)
    except OSError as error:
        raise LeastwiseError(f"Cannot read the model {path}: {error.strerror}.", "Check the name.") from error
    try:
        file = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=_File)
        if file.version > VERSION:
            raise LeastwiseError(
                f"{path} has format version {file.version}, and this leastwise reads up to {VERSION}.",
                "Upgrade leastwise.",
            )
        if file.version < 1 or _checksum(file.model) != file.checksum:
            raise ValueError("its content does not match its checksum")
        return _fitted(msgspec.json.decode(file.model, type=_Model))
    except LeastwiseError:
        raise
    except (ValueError, KeyError, RecursionError, msgspec.MsgspecError) as error:
        raise LeastwiseError(
            f"{path} is damaged, or is not a leastwise model: {str(error)[:200]}.", "Fit the model again with --save."
        ) from error


def _fitted(model: _Model) -> Fitted:
    design, stored = model.design, model.estimates
    width = design.width
    shift, beta, means = (
        np.frombuffer(part, "<f8").reshape(width) for part in (stored.shift, stored.beta, stored.means)
    )
    factor = None
    if stored.factor is not None:
        factor = np.zeros((width, width))
        factor[_upper(width)] = np.frombuffer(stored.factor, "<f8")
    tripwire = None if stored.tripwire is None else np.frombuffer(stored.tripwire, "<f8").reshape(width)
    estimates = Estimates(shift, beta, means, factor, stored.sigma, stored.smearing, stored.threshold, tripwire)
    return Fitted(model.recipe, design, estimates, model.account)


def _upper(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool).T


def _packed(array: np.ndarray) -> bytes:
    return array.astype("<f8").tobytes()


def _checksum(model: bytes | msgspec.Raw) -> str:
    return hashlib.sha256(
        json.dumps(msgspec.json.decode(model), sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _require_size(size: int, path: str | os.PathLike[str]) -> None:
    if size > limits.MODEL_FILE_BYTES:
        raise LeastwiseError(
            f"The model file {path} would take more than {limits.MODEL_FILE_BYTES // 2**20} MB, which is the limit.",
            "Check that it is a model, or fit one with fewer columns.",
        )
