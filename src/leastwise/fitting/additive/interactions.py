"""An additive model's interactions: named ones, or those that score tests find and that prove worth reading."""

import numpy as np

from leastwise.fitting.additive.candidates import CandidateTerms
from leastwise.fitting.additive.penalized_irls import Smoothed
from leastwise.linalg.solvers.score_tests import ScoreTest, ScoreTests
from leastwise.records import Record
from leastwise.terms.axes import Axis, Part, rules_of, size_of_part

Components = dict[Part, np.ndarray | float]
# Twice the log likelihood that an interaction must promise in order to be tried.
_EVIDENCE = 5.5
# By default an interaction must save this share of the deviance, and its score test must promise a part of that.
_WORTH_READING = 0.009
_PROMISED = 0.25
_HANDFUL = 5
_MOST = 12
_IN_A_ROUND = 8
# The columns that interactions may add: for each that is allowed, and for their refinement.
_COLUMNS_EACH = 85
_REFINED_COLUMNS = 1_000
# An interaction with this many degrees of freedom for each column gets so many times the columns.
_SATURATED = 0.25
_FINER = 4.0
_SURFACE = 8.0


class Allowance(Record, frozen=True):
    """At `most` so many interactions that each save the `least` share of the loss, or else just the `named` pairs.

    `surfaces` are pairs that are tried first and get a fine basis. Where none may be chosen, they count as named.
    """

    most: int = _MOST
    least: float = _WORTH_READING
    named: tuple[tuple[str, ...], ...] = ()
    surfaces: tuple[tuple[str, ...], ...] = ()

    @property
    def rounds(self) -> int:
        return -(-self.most // _IN_A_ROUND)


class Interactions:
    """The state of one search on some `rows` of the candidates' sample."""

    def __init__(self, candidates: CandidateTerms, rows: np.ndarray | slice, allowance: Allowance) -> None:
        self._candidates = candidates
        self._rows = rows
        self._allowance = allowance
        # The axes that each interaction was made from.
        self._sources: dict[Part, Part] = {}

    def given(self) -> list[Part]:
        """The named pairs and the surfaces."""
        candidates = self._candidates
        finenesses = dict.fromkeys(self._allowance.named, 1.0) | dict.fromkeys(self._allowance.surfaces, _SURFACE)
        for names, fineness in finenesses.items():
            pair = tuple(map(candidates.main_axis, names))
            self._sources[candidates.interaction(pair, fineness)] = pair
        return list(self._sources)

    def forget_all_but(self, parts: list[Part]) -> None:
        """The others count as untried again."""
        self._sources = {part: self._sources[part] for part in parts}

    def proposed(self, found: Smoothed, axes: list[Axis], tests: ScoreTests, deviance: float) -> Components:
        """The untried interactions among these axes that the residuals call for, as many as there is room for.

        With them comes a 0 for each that has not earned its place.
        """
        candidates = self._candidates
        allowance = self._allowance
        sizes = {part[0]: found.fit.components[at].sum() for part, at in found.model.components.items() if not part[1:]}
        curves = {axis.rule: size for axis, size in sizes.items() if axis.view == "value"}
        # Codes that only ruffle a column's curve leave the interactions to that.
        axes = [axis for axis in axes if axis.view != "code" or sizes.get(axis, 0.0) > curves.get(axis.rule, 0.0)]
        axes.sort(key=lambda axis: -sizes.get(axis, 0.0))
        least = max(_EVIDENCE, _PROMISED * allowance.least * deviance)
        unearned = self.unearned(found, tests, deviance)
        present = [part for part in found.start.components if part[1:] and part not in unearned]
        tried = [set(pair) for pair in self._sources.values()]
        surfaces = [set(pair) for pair in allowance.surfaces]
        added: Components = {}
        for pair, test in self._by_saving(axes, tests, least).items():
            if len(added) == _IN_A_ROUND:
                break
            part = candidates.interaction(pair)
            together = [*present, *added, part]
            columns = (
                sum(size_of_part(each) for each in together if set(rules_of(each)) not in surfaces)
                * found.model.family.predictors
            )
            terms = {frozenset(rules_of(each)) for each in together}
            has_room = len(terms) <= allowance.most and columns <= max(allowance.most, _MOST) * _COLUMNS_EACH
            if has_room and set(pair) not in tried and not self._is_nested(part):
                added[part] = test.component / 2
                self._sources[part] = pair
        return added and added | unearned

    def _by_saving(self, axes: list[Axis], tests: ScoreTests, least: float) -> dict[Part, ScoreTest]:
        """The pairs that have the `least` evidence, from the one that would save most.

        Robust evidence does not rank them: a strong interaction in a heavy tail inflates its own test's variance.
        """
        clear = self._candidates.interactions(axes, tests, self._rows, least)
        paired = [axis for axis in axes if any(axis in pair for pair in clear)]
        savings = self._candidates.interactions(paired, tests.model_based, self._rows, 0.0)
        return {pair: clear[pair] for pair in [*savings, *clear] if pair in clear}

    def _is_nested(self, part: Part) -> bool:
        """Whether one axis all but settles the other, as a state does its region, so that they cannot interact."""
        candidates = self._candidates
        prior = candidates.prior(part)
        left = prior.spectra @ (candidates.basis(part).sums(np.ones(len(candidates.sample))) @ prior.basis**2)
        return bool(left.max() < 0.02 * len(candidates.sample))

    def unearned(self, found: Smoothed, tests: ScoreTests, deviance: float) -> Components:
        """0 for each that saves too little on new rows. A number's codes must earn their place too.

        That saving is about a part's Wald statistic less its degrees of freedom.
        """
        shares = {part: self._allowance.least for part in found.start.components if part[1:] and self._allowance.most}
        shares |= {part: _WORTH_READING for part in found.start.components if [axis.view for axis in part] == ["code"]}
        parts = list(shares)
        broad = [self._beyond_a_handful(found, part, tests) / found.dispersion for part in parts]

        def surplus(at: int, wald: float, df: float) -> float:
            if parts[at] == found.model.eliminated:
                wald = found.fit.wald(found.model.columns_of(parts[at]))
                df = found.part_df(parts[at])
            return wald * broad[at] - df - shares[parts[at]] * deviance

        return {parts[at]: 0.0 for at in found.fit.eliminate([*map(found.model.columns_of, parts)], surplus)}

    def _beyond_a_handful(self, found: Smoothed, part: Part, tests: ScoreTests) -> float:
        """The share of a part's saving in these rows that is left without the few that gain most."""
        if found.model.family.predictors > 1:
            return 1.0
        beta = found.beta[found.model.encoder.part_columns[part]]
        effects = self._candidates.basis(part).take(self._rows).times(beta) / found.dispersion**0.5
        savings = np.sort(effects * (2 * tests.scores[0] + tests.weights[0] * effects))
        return float(np.clip(savings[_HANDFUL:-_HANDFUL].sum() / max(savings.sum(), 1e-300), 0.0, 1.0))

    def refined(self, found: Smoothed, changed: Components) -> Components:
        """Finer bases for the interactions that use up those that they have, and 0 for the coarse ones.

        The parts that are `changed` already are left alone.
        """
        sets = found.model.family.predictors
        used = {part: found.part_df(part) / size_of_part(part) / sets for part in found.start.components if part[1:]}
        room = _REFINED_COLUMNS // sets
        changed = dict(changed)
        for part in sorted((part for part in used if part not in changed), key=lambda part: -used[part]):
            fine = self._candidates.interaction(self._sources[part], _FINER)
            if used[part] > _SATURATED and size_of_part(part) < size_of_part(fine) <= room:
                changed[fine] = np.maximum(found.start.components[part], 1 / self._candidates.sample.total)
                changed[part] = 0.0
                room -= size_of_part(fine)
        return changed
