"""The findings of `monitor`. A difference must be beyond chance to be one, and its effect on predictions ranks it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtr

from leastwise.clean.numbers import dissect
from leastwise.clean.recipe import CategoryRule, Rule
from leastwise.core.scores import Scores
from leastwise.model.monitoring import Drift, Monitored
from leastwise.model.predict import Predictor
from leastwise.model.results import Finding, Severity, by_severity
from leastwise.monitor import chance
from leastwise.monitor.performance import compared, performance
from leastwise.monitor.reference import Predicted, size_of
from leastwise.monitor.shifts import Shift, level_shift, number_shift, range_shift
from leastwise.monitor.watch import Watched
from leastwise.wording import listed, number, percent, quoted

# The chance of any finding about the columns of rows that are like those of training.
FALSE_ALARMS = 0.02
# The least effect of each severity, as a share of the spread of the predictions in training.
EFFECTS: dict[Severity, float] = {"high": 0.4, "medium": 0.15, "low": 0.05}
# A column that has changed by this much is worth a word, whatever its effect.
_NOTABLE_SHIFT, _NOTABLE_SHARE = 0.25, 0.02
_REFIT = "Check the source. If the change is real, score the model on these rows, or fit it again with them."


def severity_of(effect: float) -> Severity | None:
    return next((severity for severity, least in EFFECTS.items() if effect >= least), None)


class Verdict:
    def __init__(self, predictor: Predictor, watched: Watched, scores: Scores | None) -> None:
        self.predictor, self.watched, self.scores = predictor, watched, scores
        self.fitted, self.reference = predictor.fitted, predictor.fitted.reference
        self.sample = Predicted.of(predictor, watched.sample.joined().pieces[0]) if watched.sample else None
        self.then_rows, self.now_rows = float(self.fitted.account.rows.train), watched.rows**2 / watched.squares
        self.rules: dict[str, list[Rule]] = {}
        for rule in self.fitted.recipe.rules.values():
            self.rules.setdefault(rule.column, []).append(rule)
        # Columns by terms: whether the term reads the column.
        self.reads = np.zeros((len(self.rules), len(self.fitted.design.terms)), bool)
        places = {column: at for at, column in enumerate(self.rules)}
        for at, term in enumerate(self.fitted.design.terms):
            self.reads[[places[column] for column in term.columns], at] = True

    def monitored(self) -> Monitored:
        shifts = [self._shift(rules, terms) for rules, terms in zip(self.rules.values(), self.reads)]
        gaps = [list(self._strangers(*each)) for each in zip(self.rules.values(), self.weights, self.limits)]
        beyond = np.array([shift.p < limit for shift, limit in zip(shifts, self.limits)], bool)
        # What a term of several columns did is shared among those that changed, or else among all.
        blame = self.reads * np.where(beyond | np.array(list(map(bool, gaps)), bool), 1.0, 1e-9)[:, None]
        blame /= np.maximum(blame.sum(axis=0), 1e-300)
        moves = blame @ self.moves
        effects = np.maximum(np.abs(moves), np.abs(blame @ self.widenings)) / self.spread
        findings, drifts = [finding for found in gaps for finding in found], []
        for (column, rules), shift, real, move, effect in zip(self.rules.items(), shifts, beyond, moves, effects):
            moved, levels = self._in_units(move), [rule for rule in rules if isinstance(rule, CategoryRule)]
            new = max((self._strange_share(rule) for rule in levels), default=None)
            size = (
                1.0 - (1.0 - (shift.size or 0.0)) * (1.0 - max((new or 0.0) - self._strange_base(levels[0]), 0.0))
                if levels
                else shift.size
            )
            drifts.append(Drift(column, size, moved, self._gap_share(rules), new))
            if real and (severity := severity_of(effect) or ("low" if (shift.size or 0) >= _NOTABLE_SHIFT else None)):
                code, remedy = ("changed_unit", "Convert it back.") if shift.rescaled else ("shift", _REFIT)
                message = f"{column} {shift.words}. {self._moving(move, effect)}"
                findings.append(Finding(code, severity, [column], message, remedy, float(effect)))
        findings += self._together(findings, moves)
        metrics = compared(self.fitted, self.scores, self.sample)
        findings += performance(self.fitted, metrics, self.sample)
        findings = by_severity(sorted(findings, key=lambda finding: -(finding.value or 0.0)))
        named = {column for finding in findings for column in finding.columns}
        bars = {
            column: shift.bars
            for column, shift, real in zip(self.rules, shifts, beyond)
            if shift.bars and real and column in named
        }
        drifts.sort(key=lambda drift: -abs(drift.moved_prediction or 0.0))
        return Monitored(
            round(self.watched.rows), self._in_units(self.moves.sum()), findings, drifts, metrics, self._notes(), bars
        )

    @cached_property
    def moves(self) -> np.ndarray:
        """How far each term has moved the mean of the linear predictor."""
        means = self.watched.parts / (self.watched.predicted or 1.0)
        # Contributions are about a mean that weights bear on, and new rows are not weighed.
        return (
            means - self.reference.centres if self.reference and self.fitted.recipe.weights and self.sample else means
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        """The spread of each term's contribution in training, or failing that now."""
        return self.reference.sizes if self.reference else size_of(self._tamed)

    @cached_property
    def widenings(self) -> np.ndarray:
        return size_of(self.sample.parts) - self.sizes if self.sample else np.zeros(len(self.sizes))

    @cached_property
    def spread(self) -> float:
        return (self.reference.spread if self.reference else float(size_of(self._tamed.sum(axis=1)))) or 1e-300

    @cached_property
    def weights(self) -> np.ndarray:
        """How much each column sways the predictions, as a share of their spread."""
        return np.minimum(np.sqrt(self.reads @ self.sizes**2) / self.spread, 1.0)

    @cached_property
    def limits(self) -> np.ndarray:
        """Each column's part of the false alarms. Half are shared evenly, and half go to the columns that matter."""
        squares = self.weights**2 + 1e-12
        return FALSE_ALARMS * (1 / max(len(squares), 1) + squares / squares.sum()) / 2

    @cached_property
    def _tamed(self) -> np.ndarray:
        """The sample's contributions with numbers kept to the range of training, to stand in for those of training."""
        if not self.sample:
            return np.zeros((1, len(self.moves)))
        rows = self.sample.rows.take(slice(None, None, len(self.sample.rows) // 1_000 + 1))
        for name, rule in self.fitted.recipe.rules.items():
            if not isinstance(rule, CategoryRule):
                rows.values[name] = rows.values[name].clip(rule.low, rule.high)
        return np.nan_to_num(self.predictor.contributions(rows), posinf=0.0, neginf=0.0)

    def _shift(self, rules: list[Rule], terms: np.ndarray) -> Shift:
        """The clearest of the ways in which a column's rules, and the terms that are its alone, have changed."""
        sample, shifts = self.sample, []
        if not sample:
            return Shift(None, 1.0, "")
        for rule in rules:
            if isinstance(rule, CategoryRule):
                shifts.append(level_shift(rule, sample, self.predictor, self.then_rows))
            else:
                shifts.append(
                    number_shift(rule, sample, self.reference)
                    if self.reference
                    else range_shift(rule, sample, self.then_rows)
                )
        shift = min(shifts, key=lambda shift: shift.p)
        size, p = shift.size, shift.p * len(shifts)
        own = terms & (self.reads.sum(axis=0) == 1)
        # Exact means see further than the reference's sample, but gaps and new levels would sway them.
        clean = not any(
            self._gap_share([rule]) > self._gap_base(rule) + 0.01
            or self._strange_share(rule) > self._strange_base(rule) + 0.01
            for rule in rules
        )
        if (
            own.any()
            and clean
            and (not self.reference or (self.now_rows > self.reference.rows and not self.fitted.recipe.weights))
        ):
            move, parts = float(self.moves[own].sum()), sample.parts[:, own].sum(axis=1)
            p = 2 * min(p, chance.off_centre(move, parts, self.then_rows, self.now_rows))
            if not self.reference and not isinstance(rules[0], CategoryRule) and parts.std():
                size = max(size or 0.0, float(2 * ndtr(abs(move) / parts.std() / 2) - 1))
        return Shift(size, p, shift.words, shift.bars, shift.rescaled)

    def _gap_share(self, rules: list[Rule]) -> float:
        return min(self.watched.gaps.get(rule.name, 0.0) for rule in rules) / self.watched.rows

    def _gap_base(self, rule: Rule) -> float:
        """The share that was missing in training, or without a reference the most that it can have been."""
        if self.reference:
            return self.reference.gaps.get(rule.column, 0.0)
        rows, estimates = self.fitted.account.rows, self.fitted.estimates
        if isinstance(rule, CategoryRule) and rule.missing:
            return rule.shares[rule.missing]
        for term, span in zip(self.fitted.design.terms, self.predictor.encoder.spans):
            if rule.name in term.indicators:
                return float(
                    (estimates.shift + estimates.means)[span[term.indicators.index(rule.name) - len(term.indicators)]]
                )
        return min(4 / rows.train, 1.0) if rule.keeps_missing else 1 - rows.used / rows.read

    def _strange_share(self, rule: Rule) -> float:
        return self.watched.strange[rule.name].present / self.watched.rows if rule.name in self.watched.strange else 0.0

    def _strange_base(self, rule: Rule) -> float:
        """The share of new levels to expect: that of the pooled ones, and after Good and Turing of those seen once."""
        if not isinstance(rule, CategoryRule):
            return self._gap_base(rule)
        once = sum(share * self.then_rows < 1.5 for share in rule.shares) + len(rule.merged)
        return min((0.0 if rule.other is None else rule.shares[rule.other]) + once / self.then_rows, 1.0)

    def _strangers(self, rules: list[Rule], weight: float, limit: float) -> Iterator[Finding]:
        """More gaps, texts that cannot be read, and new levels. A row with one loses what the column says of it."""
        rule = next((rule for rule in rules if not isinstance(rule, CategoryRule)), rules[0])
        column, texts = rule.column, self.watched.strange.get(rule.name)
        examples = texts.tally.labels.head(3).to_list() if texts else []
        such = listed(map(quoted, examples))

        def judged(now: float, then: float, cost: float) -> Severity | None:
            if chance.grown(then, self.then_rows, now, self.now_rows) > limit / 4:
                return None
            return severity_of((now - then) * cost) or (
                "low" if now - then >= _NOTABLE_SHARE * (1 if then else 0.1) else None
            )

        now, then, cost = self._gap_share(rules), self._gap_base(rule), weight if rule.keeps_missing else 2.0
        if severity := judged(now, then, cost):
            result = "get a less sure prediction" if rule.keeps_missing else "get no prediction"
            code, message = "more_missing", f"{column} is missing in {percent(now)} of the rows"
            if not isinstance(rule, CategoryRule) and self._strange_share(rule) > (now - then) / 2:
                units = dissect(pl.Series(examples))["unit"]
                code = "changed_unit" if rule.reading.kind == "number" and units[0] else code
                message = f"{column} is missing or cannot be read, as with {such}, in {percent(now)} of the rows"
            message += f", against {percent(then) if then else 'none'} in training. These rows {result}."
            yield Finding(code, severity, [column], message, "Find out where the values are lost.", (now - then) * cost)
        now, then = self._strange_share(rule), self._strange_base(rule)
        if isinstance(rule, CategoryRule) and (severity := judged(now, then, weight)):
            result = "the average effect" if rule.other is None else f"the effect of {rule.levels[rule.other]}"
            message = f"{column} has new levels, such as {such}, in {percent(now)} of the rows. They get {result}."
            remedy = (
                "If they are old levels under new names, rename them. Otherwise fit the model again with such rows."
            )
            yield Finding("new_levels", severity, [column], message, remedy, (now - then) * weight)

    def _together(self, findings: list[Finding], moves: np.ndarray) -> list[Finding]:
        """Many small shifts may add up to more than any of them."""
        total = float(moves.sum())
        effect, worst = abs(total) / self.spread, max((finding.value or 0.0 for finding in findings), default=0.0)
        severity = severity_of(effect)
        if not self.sample or not severity or severity == severity_of(worst) or effect < worst:
            return []
        then_rows = self.reference.rows if self.reference and self.fitted.recipe.weights else self.then_rows
        if chance.off_centre(total, self.sample.parts.sum(axis=1), then_rows, self.now_rows) > FALSE_ALARMS / 20:
            return []
        order, names = np.argsort(-moves * np.sign(total)), list(self.rules)
        columns = [names[at] for at in order[:3] if moves[at] / total > 0.1] or [names[order[0]]]
        message = f"The columns have shifted together, {listed(columns)} the most. {self._moving(total, effect)}"
        return [Finding("shift", severity, columns, message, _REFIT, effect)]

    def _in_units(self, move: float) -> float | None:
        """What a move of the linear predictor has done to the average prediction."""
        if not self.sample:
            return None
        family, smearing = self.fitted.family, self.fitted.estimates.smearing
        with np.errstate(all="ignore"):
            moved = float(np.mean(family.outcome(self._eta, smearing) - family.outcome(self._eta - move, smearing)))
        return moved if np.isfinite(moved) else None

    @cached_property
    def _eta(self) -> np.ndarray:
        assert self.sample
        return self.predictor.baseline + self.sample.parts.sum(axis=1)

    def _moving(self, move: float, effect: float) -> str:
        if not severity_of(effect):
            return "That hardly moves the predictions."
        if abs(move) / self.spread < effect / 2:
            return "That changes how widely the predictions range, more than their average."
        moved, way = self._in_units(move), "raises" if move > 0 else "lowers"
        if moved is None:
            return f"That {way} the predictions beyond all measure."
        if self.fitted.family.target.classes:
            return f"That {way} the average probability by {number(100 * abs(moved), 2)} points."
        return f"That {way} the average prediction by {number(abs(moved))}."

    def _notes(self) -> list[str]:
        notes, lost = [], self.watched.rows - self.watched.predicted
        if lost:
            notes.append(f"{lost:,.0f} of the rows have no prediction, and count only towards gaps and new levels.")
        if not self.scores:
            notes.append(f"No row has a value of {quoted(self.fitted.account.target)} to score the model on.")
        if not self.reference:
            notes.append("This model keeps only the mean and range of each number, so a change of spread goes unseen.")
        return notes
