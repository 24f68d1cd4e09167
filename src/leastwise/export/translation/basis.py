"""A basis as piecewise polynomials, and a tensor product of bases with its coefficients as one lookup table."""

import math

import numpy as np

from leastwise import limits
from leastwise.export.arithmetic import Bands, Cell, Levels, LookupTable, Step, Value, op, product, total
from leastwise.export.translation.axes import bands_axis
from leastwise.export.translation.known import Inexact
from leastwise.language import _
from leastwise.records import Record
from leastwise.terms.splines import natural_basis


class Basis(Record, frozen=True):
    """One variable's basis functions, each a polynomial in `x` within every level or band of the `axis`.

    In row r of the axis, function c is the sum over p of `weights[r, p, c] * (x - starts[r]) ** powers[p]`. Without an
    axis there is one row. The `extras` are further factors, whose weights follow those of the powers.
    """

    name: str
    weights: np.ndarray
    axis: Levels | Bands | None = None
    x: Value = 1.0
    powers: tuple[int, ...] = (0,)
    starts: np.ndarray | None = None
    extras: tuple[Step, ...] = ()


def polynomial(name: str, x: Value, degree: int = 1) -> Basis:
    """The powers of x from 1 to `degree`."""
    return Basis(name, np.eye(degree)[None], None, x, tuple(range(1, degree + 1)))


def linear_spline(name: str, x: Value, knots: tuple[float, ...]) -> Basis:
    """Hat functions, which are linear between the knots and constant beyond the ends."""
    unit = np.eye(len(knots))
    weights = np.zeros((len(knots) + 1, 2, len(knots)))
    weights[:, 0] = np.vstack([unit[0], unit])
    weights[1:-1, 1] = np.diff(unit, axis=0) / np.diff(knots)[:, None]
    return _piecewise(name, x, np.array(knots), weights)


def natural_spline(name: str, x: Value, knots: tuple[float, ...]) -> Basis:
    """A cubic between each two knots and a line beyond the ends, each interpolated from the basis within its band."""
    edges = np.unique(knots)
    widths = np.r_[edges[0] - edges[-1], np.diff(edges), edges[-1] - edges[0]]
    weights = np.zeros((len(widths), 4, len(knots) - 1))
    for band, (start, width) in enumerate(zip([edges[0], *edges], widths)):
        size = 4 if 0 < band < len(edges) else 2
        points = start + width * np.linspace(0.05, 0.95, size)
        vandermonde = np.vander((points - start) / width, increasing=True)
        scaled = np.linalg.solve(vandermonde, natural_basis(points, knots).T)
        weights[band, :size] = scaled / width ** np.arange(size)[:, None]
    return _piecewise(name, x, edges, weights)


def _piecewise(name: str, x: Value, edges: np.ndarray, weights: np.ndarray) -> Basis:
    """Each band's polynomial is centred on its lower edge, and the first band's on its upper one."""
    powers = tuple(range(weights.shape[1]))
    return Basis(name, weights, bands_axis(name, x, edges), x, powers, np.append(edges[0], edges))


def table_of(name: str, bases: list[Basis], beta: np.ndarray, centres: np.ndarray) -> LookupTable:
    """`(X - centres) @ beta`, where X is the tensor product of the bases, with the first changing fastest."""
    require_size(math.prod(math.prod(basis.weights.shape[:2]) for basis in bases))
    slopes = beta.reshape([basis.weights.shape[2] for basis in bases], order="F")
    for basis in bases:
        # NaN marks a row without a prediction. BLAS would skip a coefficient of 0, and so lose the mark.
        slopes = np.einsum("c...,rpc->...rp", slopes, basis.weights)
    axes = tuple(basis.axis for basis in bases if basis.axis)
    shape = [len(axis.labels) for axis in axes]
    factors = [_factors(basis, axes) for basis in bases]
    average = float(beta @ centres)
    parts: list[Value] = []
    for chosen in np.ndindex(*map(len, factors)):
        values = slopes[tuple(index for power in chosen for index in (slice(None), power))].reshape(shape)
        words, xs = zip(*(options[power] for options, power in zip(factors, chosen)))
        heading = " × ".join(filter(None, words))
        if not heading:
            parts.append(Cell(_("effect"), values - average))
            average = 0.0
            continue
        x = product(xs)
        if not axes:
            # Subtracting first keeps the digits of a column that is far from zero.
            centre = centres[np.ravel_multi_index(chosen, [len(basis.powers) for basis in bases], order="F")]
            x = x - Cell(_("mean of {name}", name=heading), centre)
            average = 0.0
        slope = Cell(_("slope of {name}", name=heading), values, droppable=len(axes) == len(bases))
        parts.append(slope * x)
    return LookupTable(name, axes, total([*parts, -average]))


def require_size(numbers: int) -> None:
    if numbers > limits.EXPORTED_CELLS:
        raise Inexact(
            _(
                "its table would have {numbers} numbers, and the limit is {limit}",
                numbers=f"{numbers:,}",
                limit=f"{limits.EXPORTED_CELLS:,}",
            )
        )


def _factors(basis: Basis, axes: tuple[Levels | Bands, ...]) -> list[tuple[str, Value]]:
    """The heading and the value of each power of a basis, and then of each of its extras."""
    name = basis.name
    x = basis.x
    if basis.starts is not None:
        starts = basis.starts.reshape([-1 if axis is basis.axis else 1 for axis in axes])
        x = x - Cell(_("start of {name}", name=name), starts)
        name = _("({name} − start)", name=name)
    simple: dict[int, tuple[str, Value]] = {0: ("", 1.0), 1: (name, x)}
    powers = [simple.get(power, (f"{name}^{power}", op("whole power", x, float(power)))) for power in basis.powers]
    return powers + [(extra.name, extra) for extra in basis.extras]
