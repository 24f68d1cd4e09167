"""From what a user says of a column to the values of the model's rules."""

import numpy as np
import polars as pl

from leastwise.clean.arithmetic import evaluate
from leastwise.clean.batch import Batch, Column, Numbers
from leastwise.clean.computing import day_of
from leastwise.clean.levels import TRUTHS, encode
from leastwise.clean.reading import Derived, Reading, values_of
from leastwise.clean.recipe import CategoryRule, NumberRule, Recipe, Rule
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of
from leastwise.formula.statements import parse_expression
from leastwise.model.predict import Predictor
from leastwise.names import match_column, nearest
from leastwise.records import builtin
from leastwise.wording import listed, quoted


def rules_for(predictor: Predictor, name: object) -> tuple[str, list[Rule]]:
    """The model's name for a column and all its rules, or for something derived, such as `month(day)`, its one."""
    rules = predictor.fitted.recipe.rules
    names = dict.fromkeys([*predictor.readings, *rules])
    found = match_column(str(name), names) or match_column(f"C({name})", names)
    if found is None:
        accounts = predictor.fitted.account.columns
        why = next((f"It is {each.note}." for each in accounts if each.column == name and not each.used), "")
        raise LeastwiseError(f"The model has no term with {quoted(name)}.", why or nearest(str(name), names))
    return found, [rule for rule in rules.values() if found in (rule.name, rule.column)]


def cleaned(predictor: Predictor, batch: Batch) -> dict[str, np.ndarray]:
    """The values of every rule that reads one of the batch's columns. A value that it cannot use is an error."""
    recipe = predictor.fitted.recipe
    rules = {name: rule for name, rule in recipe.rules.items() if rule.column in batch.columns}
    rows = Recipe(recipe.target, rules).clean(batch)
    for name, marks in (*rows.unknown.items(), *rows.gaps.items()):
        if marks.any() and (name not in rows.gaps or not rules[name].keeps_missing):
            rule, where = rules[name], f" in {rows.place(int(marks.argmax()))}" if len(batch) > 1 else ""
            if isinstance(rule, NumberRule):
                raise LeastwiseError(f"The new value of {quoted(name)} is undefined{where}.", "Check the expression.")
            levels = listed(map(quoted, rule.levels), 10)
            raise LeastwiseError(
                f"The new value of {quoted(name)}{where} is none of its levels.", f"They are {levels}."
            )
    return rows.values


def constant(predictor: Predictor, column: str, value: object) -> dict[str, np.ndarray]:
    """The rules' values where a column is this number, date or level."""
    reading, value = predictor.readings[column], builtin(value)
    typed: Column
    if reading.kind == "category":
        typed = encode(pl.Series([str(value)]), (), reading.matching)
        for rule in rules_for(predictor, column)[1]:
            if isinstance(rule, CategoryRule) and not rule.reading.derived and not rule.lookup(typed.keys)[1].all():
                hint = f"Its levels are {listed(map(quoted, rule.levels), 10)}."
                raise LeastwiseError(f"The model has no level {quoted(value)} of {quoted(column)}.", hint)
    elif reading.kind == "date":
        typed = Numbers.of(np.array([day_of(str(value), column)]))
    else:
        number = value if isinstance(value, int | float) else _written(str(value), reading)
        if not np.isfinite(number):
            raise LeastwiseError(f"{quoted(column)} needs a number, and {quoted(value)} is not one.", "Give a number.")
        typed = Numbers.of(np.array([number], float))
    return cleaned(predictor, Batch({column: typed}, range(1), "row"))


def _written(text: str, reading: Reading) -> float:
    return TRUTHS.get(text.lower(), values_of(pl.Series([text]), reading)[0])


def new_value(predictor: Predictor, column: str, value: object) -> object | Derived:
    """A constant, or an expression in the model's columns. A category's text is a level, or arithmetic on it."""
    reading = predictor.readings[column]
    if not isinstance(value, str):
        return value
    if reading.kind == "category" and (column not in value or is_level(predictor, column, value)):
        return value.strip().strip("'\"") if not is_level(predictor, column, value) else value
    if reading.kind == "date" and value.strip("'\"")[:1].isdigit():
        return value.strip("'\"")
    if value.lower() in TRUTHS or any(value.casefold() == level.casefold() for level, _ in reading.mapping):
        return value
    expression = parse_expression(value, predictor.readings)
    if columns_of(expression):
        return Derived.of(expression, predictor.readings)
    with np.errstate(all="ignore"):
        return float(np.asarray(evaluate(expression, lambda _: np.nan, {})))


def is_level(predictor: Predictor, column: str, text: str) -> bool:
    keys = encode(pl.Series([text]), (), predictor.readings[column].matching).keys
    rules = rules_for(predictor, column)[1]
    return any(isinstance(rule, CategoryRule) and rule.lookup(keys)[1].all() for rule in rules)
