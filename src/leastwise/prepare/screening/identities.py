"""Equations that hold between columns, row by row, to the precision that the values were written with."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from leastwise.prepare.column_names import words_of
from leastwise.records import Record
from leastwise.values.precision import Rounding, rounding_of
from leastwise.wording import equation, number

FEWEST_SPARE_ROWS = 10
# An equation of more columns than this is a model, unless its factors are short.
_FEW_COLUMNS = 5
_HOLDS_ON = 0.99
# A sample may have more than its share of the typos.
_HOLDS_IN_SAMPLE = 0.975
# The rounding allowed beside the spread. Coarser rounding would let any good fit pass for an identity, though
# chance seldom makes every factor 1.
_COARSEST = 0.02
_COARSEST_SUM = 0.1
# No measurement is this close to a law by itself.
_FINE = 1e-4
LOOSEST_FIT = (_COARSEST_SUM / 2) ** 2

TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "{}": np.positive,
    "log({})": np.log,
    "log1p({})": np.log1p,
}
Forms = tuple[str, str]
SUM = ("{}", "{}")
PRODUCT = ("log({})", "log({})")
# Columns by name, NaN where missing.
Columns = Mapping[str, np.ndarray]
# Of the complete rows: on how many a claim holds, how many there are, and how many differ from the usual value.
Tally = tuple[int, int, int]


class Identity(Record, frozen=True):
    """forms[0](left) = constant + the sum of factor x forms[1](column), but for rounding.

    `steps` has the rounding of each column that is allowed any. `usual` is a middling value of the left one.
    """

    left: str
    columns: tuple[str, ...]
    factors: tuple[float, ...]
    forms: Forms
    usual: float
    constant: float = 0.0
    steps: Mapping[str, Rounding] = {}

    def __str__(self) -> str:
        parts = sorted(zip(_rounded(self.factors, 5), self.columns), key=lambda part: part[0] < 0)
        if self.forms == PRODUCT:
            return f"{self.left} = {_product(math.exp(min(self.constant, 700)), parts)}"
        parts = [(factor, self.forms[1].format(name)) for factor, name in parts]
        return equation(self.forms[0].format(self.left), parts, _rounded([self.constant], 5)[0])

    def misses(self, values: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gap between the two sides, and how much of it rounding could explain. NaN where incomplete."""
        gap = np.full(len(values[self.left]), self.constant)
        allowed = 1e-13 * np.abs(gap)
        with np.errstate(all="ignore"):
            for name, factor in [(self.left, -1.0), *zip(self.columns, self.factors)]:
                written = values[name]
                step = self.steps.get(name, Rounding())
                transform = TRANSFORMS[self.forms[name != self.left]]
                value = transform(written)
                nudged = transform(written + step.fixed + step.relative * np.abs(written))
                gap += factor * value
                allowed += abs(factor) * (np.abs(nudged - value) + 1e-13 * np.abs(value))
        # At the pole of a log or a ratio nothing can be compared.
        return np.where(np.isinf(gap), np.nan, np.abs(gap)), allowed

    def is_bookkeeping(self, values: Columns) -> bool:
        """Whether someone worked it out, rather than measured both sides so well that only rounding shows.

        An equation that is long, or needs rounding to hold, must be one that people write: a change of unit, an
        average, or a sum or product with factors of two digits and nothing added.
        """
        short = self.factors == _rounded(self.factors, 2) or len(set(np.abs(self.factors))) == 1
        if self._is_fine(values):
            return short or len(self.columns) <= _FEW_COLUMNS
        if self.forms == PRODUCT:
            return self.factors == _rounded(self.factors, 2)
        fahrenheit = _rounded([*self.factors, self.constant], 2) in ((1.8, 32), (0.56, -18))
        return fahrenheit or (short and not self.constant)

    def may_be_law(self, values: Columns) -> bool:
        """Whether a law of proportion, such as a spring's, could give it under coarse rounding.

        A plain sum, product or average could not, nor a power of ten, nor columns named like the target.
        """
        if self._is_fine(values) or any(_share_word(self.left, name) for name in self.columns):
            return False
        if self.forms == PRODUCT and self.factors != (1,):
            return any(power % 0.5 for power in self.factors)
        if self.forms == PRODUCT:
            return not _is_power_of_ten(math.exp(self.constant))
        is_plain = all(map(_is_power_of_ten, self.factors)) or math.isclose(sum(self.factors), 1)
        return self.forms == SUM and not self.constant and not is_plain

    def leaking_columns(self, values: Columns) -> list[str]:
        """All its columns, unless one factor of a product was worked out from the target, as a unit price is.

        That factor is named like the target or as a ratio. Or its rounding alone accounts for every gap, more tightly
        than that of any other column, the target included.
        """
        if self.forms != PRODUCT:
            return list(self.columns)
        named = [name for name in self.columns if _share_word(f"{self.left} per ratio rate", name)]
        if len(named) == 1:
            return named
        allowances = {}
        for name in (self.left, *self.columns):
            alone = replace(self, steps={name: rounding_of(values[name][~np.isnan(values[name])])})
            if alone.holds(values):
                allowances[name] = np.nanmedian(alone.misses(values)[1])
        derived = min(allowances, key=allowances.__getitem__, default=self.left)
        return list(self.columns) if derived == self.left else [derived]

    def _is_fine(self, values: Columns) -> bool:
        spread = np.nanstd(transformed(values[self.left], self.forms[0]))
        return bool(np.nanmedian(self.misses(values)[1]) <= _FINE * spread)

    def holds(self, sample: Columns) -> bool:
        return borne_out(self.tally(sample), _HOLDS_IN_SAMPLE)

    def tally(self, values: Columns) -> Tally:
        gap, allowed = self.misses(values)
        complete = ~np.isnan(gap)
        return int((gap <= allowed).sum()), int(complete.sum()), int((values[self.left][complete] != self.usual).sum())


def borne_out(tally: Tally, share: float = _HOLDS_ON) -> bool:
    """Whether a claim holds on that share of the rows. One typo is forgiven in a short table too.

    Where nearly all rows have one value, merely repeating it does not count.
    """
    holds, rows, varied = tally
    return rows > 0 and rows - holds <= min(max((1 - share) * rows, rows >= 20), 0.1 * varied)


def fit_identity(left: str, names: list[str], values: Columns, forms: Forms = SUM) -> Identity | None:
    """The identity that gives `left` from some of `names`, if the sample bears one out."""
    y = transformed(values[left], forms[0])
    x = transformed(np.array([values[name] for name in names]), forms[1])
    rows = ~np.isnan(y) & ~np.isnan(x).any(axis=0)
    y = y[rows]
    x = x.compress(rows, axis=1)
    if len(y) < FEWEST_SPARE_ROWS + 2 or not (kept := _without_typos(y, x)).any():
        return None
    y = y[kept]
    x = x[:, kept]
    chosen = _needed(y, x)
    if len(kept) - len(chosen) - 1 < FEWEST_SPARE_ROWS:
        return None
    names = [names[index] for index in chosen]
    x = x[chosen]
    sizes = np.maximum(x.std(axis=1), 1e-300) * len(y) ** 0.5
    factors = np.linalg.lstsq(standardized(x).T, y - y.mean(), rcond=None)[0] / sizes
    sample = {name: values[name][rows] for name in (left, *names)}
    fitted = Identity(left, tuple(names), tuple(factors.tolist()), forms, float(np.median(sample[left])))
    equations = list(_equations(fitted, y, x))
    if exact := next((found for found in equations if found.holds(sample)), None):
        return exact
    steps = {name: rounding_of(column[kept]) for name, column in sample.items()}
    if not steps[left].is_whole:
        # Stata and others work out a new column in single precision, and only then round it for writing.
        steps[left] = Rounding(steps[left].fixed, steps[left].relative + 2.0**-23)
    scatter = equations[-1].misses(sample)[0]
    return next(filter(None, (_with_rounding(found, steps, sample, scatter, y.std()) for found in equations)), None)


def transformed(values: np.ndarray, form: str) -> np.ndarray:
    """NaN where the transform is undefined, or too large to square."""
    if form == "{}":
        return values
    with np.errstate(all="ignore"):
        values = TRANSFORMS[form](values)
    return np.where(np.abs(values) < 1e120, values, np.nan)


def standardized(x: np.ndarray) -> np.ndarray:
    """Each row of `x` centred and of length 1."""
    x = x - x.mean(axis=1, keepdims=True)
    return x / np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), 1e-300)[:, None]


def _equations(fitted: Identity, y: np.ndarray, x: np.ndarray) -> Iterator[Identity]:
    """The fitted equation with ever more digits, so that a sum or an average reads as one."""
    # Several columns with odd powers are a model of the target, such as a production function.
    only_round = fitted.forms == PRODUCT and len(x) > 1
    candidates = [(_rounded(fitted.factors, digits), digits) for digits in ((1,) if only_round else (1, 3, 17))]
    if fitted.forms == SUM:
        candidates.insert(1, ((1 / len(x),) * len(x), 1))
    for factors, digits in candidates:
        offset = float(np.mean(y - np.array(factors) @ x))
        short = _rounded([offset], digits + 1)[0]
        if fitted.forms == PRODUCT and abs(offset) < 700:
            short = math.log(_rounded([math.exp(offset)], 3)[0])
        for constant in dict.fromkeys([0.0, short, offset]):
            yield replace(fitted, factors=factors, constant=constant)


def _with_rounding(
    found: Identity, steps: Mapping[str, Rounding], sample: Columns, scatter: np.ndarray, spread: float
) -> Identity | None:
    """The equation with the least rounding under which it holds, if that is fine enough beside the `spread`.

    It must also account for the `scatter`, which is the gaps of the closest equation.
    """
    is_sum = found.forms == SUM and all(abs(factor) == 1 for factor in found.factors)
    # Fitted factors are a little off, hence the margin.
    margin = 1.0 if found.factors == _rounded(found.factors, 1) and not found.constant else 1.3
    coarsest = spread * (_COARSEST_SUM if is_sum else _COARSEST)
    # How far rounding each column to its decimals could move each row.
    reaches = {
        name: replace(found, steps={name: Rounding(steps[name].fixed)}).misses(sample)[1] for name in found.columns
    }
    order = sorted(reaches, key=lambda name: np.median(reaches[name]))
    for count in range(len(order) + 1):
        rounded = order[:count]
        found = replace(found, steps={name: steps[name].times(margin) for name in (found.left, *rounded)})
        if found.holds(sample):
            gap, allowed = found.misses(sample)
            # A rounding error is uniform, with a third of its reach squared as its variance. Gaps that are much
            # smaller are the noise of an honest, close fit.
            variances = sum(reaches[name] ** 2 / 3 for name in rounded)
            ratios = scatter**2 / np.maximum(variances, 1e-6 * scatter**2 + 1e-300)
            is_rounding = not rounded or ratios[gap <= allowed].mean() >= 0.6
            return found if is_rounding and np.median(allowed) <= coarsest else None
    return None


def _without_typos(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The rows left once the few that fit worst are set aside, or none where the others fit too loosely.

    These are the concentration steps of least trimmed squares (Rousseeuw and Van Driessen 2006).
    """
    trimmed = len(y) // 40 + (len(y) >= 20)
    z = np.vstack([np.full(len(y), len(y) ** -0.5), standardized(x)])
    y = y - np.median(y)
    kept = np.ones(len(y), bool)
    unexplained = np.inf
    for steps_left in reversed(range(6)):
        inside = z * kept
        solved = np.linalg.inv(inside @ z.T + 1e-13 * np.eye(len(z))) @ inside
        residuals = y - (solved @ y) @ z
        before = unexplained
        spread = y[kept].var()
        unexplained = residuals[kept].var() / spread if spread else 1.0
        if not (steps_left and 1e-16 < unexplained < 0.95 * before):
            break
        # A typo in a column has so much leverage that only the studentized residual shows it.
        leverage = np.einsum("ij,ij->j", inside, solved)
        studentized = np.abs(residuals) / np.sqrt(np.maximum(1 - leverage, 1e-9))
        kept = studentized.argsort().argsort() < len(y) - trimmed
    return kept & (unexplained <= LOOSEST_FIT)


def _needed(y: np.ndarray, x: np.ndarray) -> list[int]:
    """The columns that backward elimination keeps while the fit stays about as close."""
    z = standardized(x)
    y = standardized(y[None])[0]
    gram = z @ z.T + 1e-12 * np.eye(len(z))
    moments = z @ y
    chosen = list(range(len(z)))
    floor = float(np.square(y - np.linalg.solve(gram, moments) @ z).sum())
    while len(chosen) > 1:
        inverse = np.linalg.inv(gram[np.ix_(chosen, chosen)])
        losses = (inverse @ moments[chosen]) ** 2 / np.diag(inverse)
        # The ridge makes twin columns share a loss of its own size.
        if losses.min() > max(floor, 1e-11):
            break
        del chosen[len(losses) - 1 - int(np.argmin(losses[::-1]))]
    return chosen


def _share_word(one: str, other: str) -> bool:
    return any(len(word) > 2 and word in words_of(other) for word in words_of(one))


def _is_power_of_ten(factor: float) -> bool:
    return f"{abs(factor):.2e}".startswith("1.00")


def _rounded(values: tuple[float, ...] | list[float], digits: int) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digits}g}") for value in values)


def _product(scale: float, powers: list[tuple[float, str]]) -> str:
    """`100 * a * b / c^2`."""
    text = number(scale, 5)
    for power, name in powers:
        text += f" {'/' if power < 0 else '*'} {name}" + ("" if abs(power) == 1 else f"^{abs(power):g}")
    return text.removeprefix("1 * ")
