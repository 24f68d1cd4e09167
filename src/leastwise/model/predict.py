"""Predictions for new rows, from raw cells to the table that users get."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial

import numpy as np
import polars as pl

from leastwise.families.family import Columns, Forecast, Predicted
from leastwise.formula.spelling import label
from leastwise.io.table import Chunk, Table
from leastwise.language import N_, _
from leastwise.linalg.model_matrix import ModelMatrix
from leastwise.model.fitted import Fitted, relative_variance, stretched, unknown_variances
from leastwise.model.notes import Note, note_column, rule_notes
from leastwise.names import find_column
from leastwise.options import FileOptions
from leastwise.recipe.recipe import NumberRule, Rows
from leastwise.recipe.respelling import rescaled, respell
from leastwise.stats.distributions import critical
from leastwise.terms.axes import bases_of
from leastwise.terms.encoder import Encoder
from leastwise.values.batch import Batch, Numbers
from leastwise.values.reading import ParsedColumn, Reading, read_all

# For each column that a model reads, its name in a new table and its reading there.
Matched = Mapping[str, tuple[str, Reading]]
_ADD_COLUMN = N_("The model needs it: add it, blank where its value is not known.")


class Predictor:
    """A fitted model with what prediction derives from it. Threads may share it."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.encoder = Encoder(fitted.design, fitted.recipe, np.append(fitted.estimates.shift, 0.0))
        self._restricted: dict[frozenset[str], tuple[Encoder, np.ndarray]] = {}

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """How to type each input column. C(x) is derived from x where the model has both."""
        rules = self.fitted.recipe.rules
        readings = {rule.column: rules.get(rule.column, rule).reading for rule in rules.values()}
        readings = {part.column: part.reading for each in self.fitted.recipe.sets for part in each.parts} | readings
        return readings | {
            c: r for rule in rules.values() if (d := rule.reading.derived) for c, r in d.readings.items()
        }

    @cached_property
    def _flags(self) -> set[str]:
        """The number columns that run from 0 to 1."""
        recipe = self.fitted.recipe
        numbers = (rule for rule in recipe.rules.values() if isinstance(rule, NumberRule))
        flags = {rule.name for rule in numbers if (rule.low, rule.high) == (0, 1)}
        return flags | {recipe.target.column} if recipe.target.classes == (0, 1) else flags

    @cached_property
    def places(self) -> np.ndarray:
        """Model columns by linear predictors: where in `beta` each coefficient is."""
        return self.fitted.family.places(self.encoder.width)

    @cached_property
    def untested(self) -> np.ndarray:
        """The model columns whose coefficient has an estimate and no error."""
        bare = {c.name for c in self.fitted.account.coefficients if c.estimate is not None and c.std_error is None}
        terms = self.encoder.term_spans
        smooth = (span for term, span in terms if term.parts and self.fitted.estimates.debiased and term.name in bare)
        return np.concatenate([np.flatnonzero([name in bare for name in self.encoder.names]), *smooth])

    @cached_property
    def inestimable(self) -> np.ndarray:
        """The model columns that cannot be told from a category or from absorbed effects."""
        lacking = {
            c.name for c in self.fitted.account.coefficients if c.estimate is None and self.fitted.design.absorbed
        }
        return np.union1d(self.encoder.inestimable, np.flatnonzero([name in lacking for name in self.encoder.names]))

    def encoder_for(self, rules: Collection[str]) -> tuple[Encoder, np.ndarray]:
        """The encoder of the terms that read any of these rules, and where its columns are."""
        if (key := frozenset(rules)) not in self._restricted:
            places = sorted({at for name in key for at in self._terms_of[name]})
            self._restricted[key] = self.encoder.restricted([self.fitted.design.terms[at] for at in places])
        return self._restricted[key]

    @cached_property
    def _terms_of(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for at, term in enumerate(self.fitted.design.terms):
            for name in term.rules:
                found[name].append(at)
        return found

    def match(self, table: Table, options: FileOptions, extra: Mapping[str, Reading]) -> dict[str, tuple[str, Reading]]:
        """For each column that the model reads, its name in a new table and the reading that suits that table."""
        readings = {**self.readings, **extra}
        hint = _(_ADD_COLUMN)
        names = {column: find_column(column, table.head, hint) for column in readings}
        head = {column: table.head[name] for column, name in names.items()}
        readings = respell(readings, head, options, table.details.get("sep"), self._flags)
        for rule in self.fitted.recipe.rules.values():
            if isinstance(rule, NumberRule):
                readings[rule.column] = rescaled(rule, readings[rule.column], head[rule.column], table.details)
        return {column: (names[column], readings[column]) for column in readings}

    def linear(self, rows: Rows) -> Iterator[np.ndarray]:
        """The prediction on the model's scale, its standard error (NaN if penalized), and where it is not estimable.

        Several linear predictors have a column each, and no error.
        """
        return map(np.concatenate, zip(*map(self._linear, rows.pieces(self.encoder.block_rows))))

    @np.errstate(invalid="ignore", over="ignore")
    def _linear(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        estimates = self.fitted.estimates
        family = self.fitted.family

        def figures(block: ModelMatrix) -> np.ndarray:
            out = np.full((2 + family.predictors, len(block)), np.nan)
            if family.predictors == 1:
                out[0] = self.variances(block)
            if estimates.estimability is not None:
                out[1] = block.times(estimates.estimability)
            out[2:] = family.eta(block, estimates.beta).T
            return out.T

        out = self.encoder.apply(rows, figures, strict=False)
        eta = out[:, 2] if family.predictors == 1 else out[:, 2:]
        added = self._added_variances(rows) if rows.gaps or rows.unknown or self.fitted.design.sets else 0.0
        return eta, np.sqrt(out[:, 0] + added), np.abs(out[:, 1]) > 1

    def variances(self, block: ModelMatrix) -> np.ndarray:
        """The variance of each row's linear predictor that comes from the coefficients alone."""
        covariance = self.fitted.estimates.covariance
        return np.full(len(block), np.nan) if covariance is None else covariance.of_rows(block)

    def _added_variances(self, rows: Rows) -> np.ndarray:
        """The variance of the linear predictor from the values that the rows lack, and from their new levels."""
        variances = unknown_variances(self.fitted.recipe, self.fitted.estimates.spreads, rows)
        variances += self.encoder.random_variances(rows)
        for each in self.fitted.design.absorbed:
            variances += self.effect_variances[each.name].take(rows.level(each.name))
        return variances

    @cached_property
    def effect_variances(self) -> dict[str, np.ndarray]:
        """The variance of each absorbed level's effect, and last that of a new level, which could have any of them."""
        variances = {}
        sigma = self.fitted.estimates.sigma or 0.0
        for each in self.fitted.design.absorbed:
            assert each.effects is not None and each.weights is not None
            own = sigma**2 * (1 / each.weights[:-1] - 1 / each.weights.sum())
            variances[each.name] = np.append(own, np.mean(np.square(each.effects[:-1])))
        return variances

    def eta(self, rows: Rows, *, strict: bool = False) -> np.ndarray:
        """If `strict`, a term that is undefined for a row is an error."""
        return self.encoder.apply(rows, partial(self.fitted.family.eta, beta=self.fitted.estimates.beta), strict=strict)

    def predicted(self, rows: Rows, *, strict: bool = False) -> Predicted:
        """The rows as scores take them."""
        eta = self.eta(rows, strict=strict)
        offset = self.encoder.offset(rows, strict=False)
        return Predicted(rows.y, eta, rows.weights, rows.counts, offset, self._smearing(rows.precisions))

    def _smearing(self, precisions: np.ndarray | None) -> np.ndarray | float:
        estimates = self.fitted.estimates
        with np.errstate(over="ignore"):
            return estimates.smearing ** relative_variance(estimates.smearing_weight, precisions)

    def unimputable(self, rows: Rows, reads: Iterable[ParsedColumn] = ()) -> np.ndarray:
        """The rows that miss a value which the model cannot impute, or that have a foreign unit in these columns."""
        marks = np.zeros(len(rows), bool)
        for name, gaps in rows.gaps.items():
            if not self.fitted.recipe.rules[name].keeps_missing:
                marks |= gaps
        for typed in reads:
            if typed.foreign is not None:
                marks[typed.foreign] = True
        return marks

    @cached_property
    def sums(self) -> dict[str, np.ndarray]:
        """The coefficients of each linear predictor that is explained, by the suffix of its columns' names."""
        return self.fitted.family.additive(self.fitted.estimates.beta, self.fitted.estimates.shift)

    @property
    def baseline(self) -> float:
        """The training rows' average of the first of `sums`."""
        return self._baseline(next(iter(self.sums.values())))

    def _baseline(self, beta: np.ndarray) -> float:
        return float(self.fitted.estimates.means @ beta) + self.fitted.family.target.offset

    def contributions(self, rows: Rows, beta: np.ndarray | None = None) -> np.ndarray:
        """Rows by terms: each term's centred part of a linear predictor, as R's `predict(type = "terms")` gives."""
        own = next(iter(self.sums.values())) if beta is None else beta
        spans = self.encoder.spans
        averages = [self.fitted.estimates.means[span] @ own[span] for span in spans]
        with np.errstate(invalid="ignore", over="ignore"):
            return (
                self.encoder.apply(rows, lambda block: block.parts(own, self.encoder.owners), strict=False) - averages
            )

    def predict(self, chunk: Chunk, matched: Matched, level: float, *, explain: bool) -> pl.DataFrame:
        """One row for each row of the chunk. What cannot be predicted is null, with the reason in `note`."""
        reads = read_matched(chunk, matched)
        rows = self.fitted.recipe.clean(batch_of(reads, chunk))
        eta, error, unestimable = self.linear(rows)
        undefined = ~np.isfinite(eta if eta.ndim == 1 else eta.sum(axis=1))
        is_huge = ~undefined & (eta.ndim == 1 and np.isinf(self.fitted.family.outcome(eta)))
        unpredicted = undefined | is_huge | self.unimputable(rows, reads.values())
        eta[unpredicted] = np.nan
        notes = [
            *self._input_notes(reads, rows),
            (undefined, _("a term is undefined for these values, so there is no prediction")),
            (is_huge, _("the prediction is too large to hold, so there is none")),
            (
                unestimable & ~unpredicted,
                _("these values never occur together in the training data: the prediction is a guess"),
            ),
        ]
        if other := dict(chunk.passed).get("other table"):
            is_last = np.arange(len(rows)) == len(rows) - 1
            notes.append((is_last, _("another table, from {place}, has no predictions", place=other)))

        columns = self.outcomes(rows, eta, error, level, self._precisions(reads))
        # An interval that overflows has no end.
        columns |= {
            name: np.where(np.isinf(end), np.nan, end) for name, end in columns.items() if name.endswith("upper")
        }
        columns["note"] = note_column(notes, len(rows))
        if explain:
            columns |= self._explanation(rows, unpredicted)
        series = [v if isinstance(v, pl.Series) else pl.Series(n, v, nan_to_null=True) for n, v in columns.items()]
        return pl.DataFrame(series)

    def _explanation(self, rows: Rows, unpredicted: np.ndarray) -> Columns:
        """The columns of each sum's baseline and contributions. Rows that are `unpredicted` have no contributions."""
        columns: Columns = {}
        for name, beta in self.sums.items():
            by_term = np.concatenate([self.contributions(each, beta) for each in rows.pieces(self.encoder.block_rows)])
            parts = {term.name + name: part for term, part in zip(self.fitted.design.terms, by_term.T)}
            parts |= self.encoder.level_effects(rows)
            if offsets := self.fitted.design.offsets:
                offset = self.encoder.offset(rows, strict=False) - self.fitted.family.target.offset
                parts[f"offset({' + '.join(map(label, offsets))})"] = offset
            columns[f"baseline{name}"] = np.full(len(rows), self._baseline(beta))
            columns |= {f"contribution:{term}": np.where(unpredicted, np.nan, part) for term, part in parts.items()}
        return columns

    def _input_notes(self, reads: Mapping[str, ParsedColumn], rows: Rows) -> Iterator[Note]:
        """The rows whose values are missing, or unlike those of the training rows."""
        imputed = self.fitted.recipe.formulas
        for rule in self.fitted.recipe.rules.values():
            yield from rule_notes(rule, reads[rule.column], rows, imputed=rule.name in imputed)
        for name, levels in rows.levels.items():
            yield levels < 0, _("{name} has a new or blank level: average effect used", name=name)
        for part, columns in self.encoder.part_columns.items():
            shares = self.fitted.estimates.means[columns]
            if len(part) > 1 and all(axis.view == "value" for axis in part) and shares.min() <= 0:
                far = bases_of([part], rows)[0].times(shares) <= 0
                yield (
                    far,
                    _(
                        "no training row is near these values of {first} and {second}",
                        first=part[0].rule,
                        second=part[1].rule,
                    ),
                )

    def outcomes(
        self, rows: Rows, eta: np.ndarray, error: np.ndarray, level: float, precisions: np.ndarray | None
    ) -> Columns:
        """The prediction, with its intervals or probabilities."""
        columns = self.fitted.family.predictions(self.forecast(eta, error, level, precisions))
        if spread := self.fitted.estimates.spread:
            scale = np.sqrt(relative_variance(spread.weight, precisions)) * spread.widening(rows.gaps | rows.unknown)
            scale = scale * spread.inflation(self.fitted.family.outcome, eta, error**2)
            scale = scale * stretched(self.fitted.estimates.stretches, rows)
            columns["lower"], columns["upper"] = spread.bounds(np.asarray(columns["prediction"]), level, scale)
        return columns

    def forecast(self, eta: np.ndarray, error: np.ndarray, level: float, precisions: np.ndarray | None) -> Forecast:
        estimates = self.fitted.estimates
        variance = np.nan if estimates.sigma is None else estimates.sigma**2
        smearing_error = estimates.smearing_error * relative_variance(estimates.smearing_weight, precisions)
        own = variance if precisions is None else variance / np.where(precisions > 0, precisions, np.nan)
        if estimates.usual_variance is not None:
            own = estimates.usual_variance * relative_variance(estimates.usual_weight, precisions)
        quantile = critical(level, self.fitted.account.inference.df)
        is_mixed = bool(self.fitted.design.random)
        return Forecast(eta, error, level, quantile, own, self._smearing(precisions), smearing_error, is_mixed)

    def _precisions(self, reads: Mapping[str, ParsedColumn]) -> np.ndarray | None:
        weights = self.fitted.recipe.weights
        given = reads[weights[0]].column if weights and weights[0] in reads else None
        return given.values if isinstance(given, Numbers) else None


def batch_of(reads: Mapping[str, ParsedColumn], chunk: Chunk) -> Batch:
    return Batch({column: typed.column for column, typed in reads.items()}, chunk.places, chunk.origin)


def read_matched(chunk: Chunk, matched: Matched) -> dict[str, ParsedColumn]:
    """A chunk's columns, typed, under the names that the model has for them."""
    cells = {column: chunk.columns[name] for column, (name, _) in matched.items()}
    return read_all(cells, {column: reading for column, (_, reading) in matched.items()})
