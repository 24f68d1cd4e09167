"""Formulas: R's expansion, spelling, errors that point, limits, and random text."""

import json
import random
import time
from pathlib import Path

import pytest
from effort import sized

from leastwise import LeastwiseError, limits
from leastwise.formula.parser import parse_formula
from leastwise.formula.spelling import columns_of, label, source
from leastwise.formula.tree import Call, Constant, Name, Operation

COLUMNS = ["a", "b", "y", "c", "d", "e"]
WIDE = ["y", *(f"x{number}" for number in range(limits.TABLE_COLUMNS - 1))]
FROM_R = json.loads((Path(__file__).parents[1] / "reference" / "terms.json").read_text())
A, B, C = map(Name, "abc")


def labels(formula):
    return [":".join(map(label, term)) for term in formula.terms]


def variable(text, columns=COLUMNS):
    [[only]] = parse_formula(f"y ~ {text}", columns).terms
    return only


def refusal(text, columns=COLUMNS):
    with pytest.raises(LeastwiseError) as caught:
        parse_formula(text, columns)
    return str(caught.value)


def operation(operator, *operands):
    return Operation(operator, operands)


@pytest.mark.parametrize("answer", FROM_R, ids=lambda answer: answer["formula"])
def test_terms_expand_as_in_r(answer):
    formula = parse_formula(answer["formula"], COLUMNS)
    assert (labels(formula), formula.intercept) == (answer["terms"], answer["intercept"])


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("I(a - b - c)", Call("I", operation("-", operation("-", A, B), C))),
        ("I(a / b * c)", Call("I", operation("*", operation("/", A, B), C))),
        ("I(a + b * c)", Call("I", operation("+", A, operation("*", B, C)))),
        ("I(a ^ b ** c)", Call("I", operation("^", A, operation("^", B, C)))),
        ("I(-a^2)", Call("I", operation("-", operation("^", A, Constant(2))))),
        ("I(a^-.5e-1 * +b)", Call("I", operation("*", operation("^", A, operation("-", Constant(0.05))), B))),
        ("factor(a)", Call("C", A)),
        ("poly(a, 3, raw = TRUE)", Call("poly", A, 3)),
        ("poly(log(a), raw=T, degree=2)", Call("poly", Call("log", A), 2)),
        ("ns(a, df = 4)", Call("ns", A, 4)),
    ],
)
def test_variables_parse_to_their_trees(text, tree):
    assert variable(text) == tree


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("np.log(y + 1) ~ np.log10(a) + np.abs(b)", "log1p(y) ~ log10(a) + abs(b)"),
        ("y/a ~ np.maximum(b, 0) + np.power(c, 2)", "I(y/a) ~ pmax(b, 0) + I(c^2)"),
        ("y >= 7 ~ np.where(a > 1, b, 0) + Q('c')", "I(y >= 7) ~ ifelse(a > 1, b, 0) + c"),
        ("y ~ I((a > 1) & (b<2) or not c = 3)", "y ~ I(a > 1 & b < 2 | !(c == 3))"),
        ("y ~ I(a in ('u', 2)) + I('v' <> b)", 'y ~ I(a %in% c("u", "2")) + I(b != "v")'),
        ("y ~ C(a, Treatment(reference='u'))", "y ~ relevel(as.factor(a), 'u')"),
        ("y ~ pd.cut(a, bins=[-np.inf, 0, np.inf], right=False)", "y ~ cut(a, c(-Inf, 0, Inf), right = F)"),
        ("y ~ month(a) + lag(y) | C(b) + c^d", "y ~ C(month(a)) + lag(y, 1) | b + c:d"),
    ],
)
def test_other_spellings_mean_the_same(theirs, ours):
    assert parse_formula(theirs, COLUMNS) == parse_formula(ours, COLUMNS)


def test_a_dot_leaves_out_offsets_absorbed_columns_and_the_parts_of_the_target():
    formula = parse_formula("I(y/a) ~ . + offset(log(b)) | c:d", COLUMNS)
    assert (labels(formula), formula.offsets, formula.absorbed) == (["e"], (Call("log", B),), (("c", "d"),))


@pytest.mark.parametrize(("text", "tree"), [("a", A), ("log(a)", Call("log", A)), ("log1p(`A`)", Call("log1p", A))])
def test_a_dot_leaves_out_the_target_and_the_unavailable(text, tree):
    formula = parse_formula(f"{text} ~ .", COLUMNS, unavailable={"c", "y"})
    assert (formula.target, labels(formula)) == (tree, ["b", "d", "e"])


@pytest.mark.parametrize(
    ("right", "dotted", "written"),
    [
        ("I(b/a) + c - c", False, ("b", "a")),
        (". - a", True, ()),
        (". + b + log(c):d", True, ("b", "d", "c")),
        (".:c", True, ("c",)),
        (".^2 - a:b", True, ()),
    ],
)
def test_written_columns_are_those_named_in_terms_that_stay(right, dotted, written):
    formula = parse_formula(f"y ~ {right}", COLUMNS)
    assert (formula.dotted, formula.written) == (dotted, written)


@pytest.mark.parametrize("name", ["µg", "面积２", "मूल्य", "ราคา", "a.b_c", ".x", "1stFloor", "1e5x", "log", "C"])
def test_names_in_any_script_need_no_backticks(name):
    assert variable(name, ["y", name]) == Name(name)
    assert source(Name(name)) == name


@pytest.mark.parametrize("name", ["a b", "a`b", "a\\", "\\`", "a\nb", "", ".", "2020", "1e5", "CO(GT)", "a~b", " a"])
def test_any_name_can_be_written_in_backticks(name):
    logged = Call("log", Name(name))
    assert variable(source(logged), ["y", "a", name]) == logged
    assert label(logged) == f"log({name})"


def test_names_match_whatever_their_case_and_spacing():
    assert variable("`unit  PRICE`", ["y", "Unit price"]) == Name("Unit price")
    assert "Did you mean 'Ab' or 'aB'?" in refusal("y ~ ab", ["y", "Ab", "aB"])


def test_columns_come_once_from_left_to_right():
    assert columns_of(variable("poly(b * log(a + b) / 2, 2)")) == ("b", "a")


def random_tree(chance, depth):
    if depth == 0 or chance.random() < 0.15:
        return chance.choice([A, B, Name("a b"), Constant(2), Constant(1e-7), Constant(1 / 3), Constant(1e22)])
    kind = chance.choice(["+", "-", "*", "/", "^", "<", "==", "&", "|", "pmin", "!", "sign", "log", "sqrt"])
    first = random_tree(chance, depth - 1)
    if kind == "!":
        return operation(kind, first)
    if kind not in ("sign", "log", "sqrt"):
        return operation(kind, first, random_tree(chance, depth - 1))
    return operation("-", first) if kind == "sign" else Call(kind, first)


def test_source_parses_back_to_the_same_tree():
    chance = random.Random(1)
    for _ in range(1000):
        tree = Call("I", operation("+", random_tree(chance, 5), C))
        assert variable(source(tree), [*COLUMNS, "a b"]) == tree


# The @ stands before the character that the error must point at.
@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("@", "no target"),
        ("@a + b", "no target"),
        ("@~ a", "no target"),
        ("y @a ~ b", "needs '~'"),
        ("@scale(y) ~ a", "target cannot hold"),
        ("y ~ a @> 5", "I(age > 50)"),
        ("y ~ a | @log(b)", "Only columns"),
        ("y ~ a - @offset(b)", "only be added"),
        ("y ~ a@:offset(b)", "stands alone"),
        ("y ~ @bs(a, 4)", "ns(x, 4)"),
        ("y ~ @te(a, b)", "s(a, b)"),
        ("y ~ s(a, @k = 5)", "finds its own smoothness"),
        ("y ~ I(a @+ 'b')", "only be compared"),
        ("y ~ I(a == @'b)", "never closed"),
        ("y ~ cut(a, @c(1, 1, 2))", "different numbers"),
        ("y ~ cut(a, c(1, 2, 3), @labels = c('x'))", "label for each"),
        ("y ~ @pmin(a, Inf)", "break of cut"),
        ("y ~ a +@", "needs a term but ends"),
        ("y ~ a @b", "needs an operator"),
        ("y ~ a @~ b", "needs an operator"),
        ("y ~ a@/b", "I(a/b)"),
        ("y ~ (a + b@", "needs ')'"),
        ("y ~ a + @`b", "never closed"),
        ("y ~ a + @bb", "Did you mean 'b'?"),
        ("log(y) ~ a + I(2 * @y)", "target 'y' cannot also be a predictor"),
        ("y ~ @np.sinh(a)", "no function 'np.sinh'"),
        ("y ~ @__import__('os')", "no function '__import__'"),
        ("y ~ log(@poly(a, 2))", "inside another function"),
        ("y ~ C(@a + b)", "name of a column"),
        ("y ~ a + @log(2)", "constant"),
        ("y ~ I(a * scale(@2))", "constant"),
        ("y ~ I(a * @1e999)", "too large"),
        ("y ~ a + @2", "0 and 1"),
        ("y ~ a@:1", "only set the intercept"),
        ("y ~ b + a@^2", "I(a^2)"),
        ("y @~ 0", "neither a term nor an intercept"),
        ("y ~ poly(@a)", "degree"),
        ("y ~ poly(a, @2.5)", "whole number"),
        ("y ~ poly(a, @0)", "whole number"),
        ("y ~ poly(a, 2, @3)", "one variable and its degree"),
        ("y ~ poly(a, 2, @raw=FALSE)", "raw powers"),
        ("y ~ ns(a, @knots=3)", "one variable and its df"),
        (f"y ~ poly(a, @{limits.POLY_DEGREE + 1})", f"1 to {limits.POLY_DEGREE}"),
        (f"y ~ ns(a, @{limits.SPLINE_DF + 1})", f"1 to {limits.SPLINE_DF}"),
    ],
)
def test_errors_point_at_the_character(marked, words):
    text, position = marked.replace("@", ""), marked.index("@")
    message = refusal(text)
    assert words in message
    assert f"at character {position + 1})" in message
    assert message.splitlines()[-1].index("^") == 2 + position


def test_the_caret_allows_for_long_text_wide_letters_and_control_characters():
    *_, excerpt, caret = refusal("y ~ " + "a +\n" * 500 + "$" + " + b" * 500).splitlines()
    assert len(excerpt) <= 80
    assert excerpt[caret.index("^")] == "$"
    assert refusal("y ~ 面积 $", ["y", "面积"]).splitlines()[-1] == " " * len("  y ~ wide ") + "^"
    assert "\x1b" not in refusal("y ~ a \x1b[2J")


@pytest.mark.parametrize(
    "nest",
    [
        lambda depth: "(" * depth + "a" + ")" * depth,
        lambda depth: "log(" * depth + "a" + ")" * depth,
        lambda depth: "I(" + "-" * (depth - 1) + "a)",
        lambda depth: "I(" + "^".join("a" * depth) + ")",
        lambda depth: "I(" + "+".join("a" * depth) + ")",
    ],
    ids=["parentheses", "functions", "signs", "powers", "sum"],
)
def test_nesting_has_a_limit(nest):
    deepest = variable(nest(limits.FORMULA_DEPTH))
    assert variable(source(deepest)) == deepest
    for depth in (limits.FORMULA_DEPTH + 1, 10_000):
        assert "levels deep" in refusal("y ~ " + nest(depth))


def test_chained_comparisons_cannot_nest_until_their_tree_is_vast():
    assert "levels deep" in refusal("y ~ I(" + "0 < (" * 20 + "a" + ") < 1" * 20 + ")")


def test_length_and_terms_have_limits():
    assert labels(parse_formula("y ~ a".ljust(limits.FORMULA_CHARACTERS), COLUMNS)) == ["a"]
    assert "limit" in refusal("y ~ a".ljust(limits.FORMULA_CHARACTERS + 1))
    assert len(parse_formula("y ~ .", WIDE[: limits.FORMULA_TERMS + 1]).terms) == limits.FORMULA_TERMS
    assert "expands to more than" in refusal("y ~ .", WIDE[: limits.FORMULA_TERMS + 2])
    assert len(parse_formula("y ~ .^12", WIDE[:13]).terms) == 2**12 - 1


@pytest.mark.parametrize(
    ("right", "columns", "words"),
    [
        ("*".join(WIDE[1:60]), WIDE, "expands to more than"),
        (".^50", WIDE[:3000], "expands to more than"),
        ("+".join([".^2"] * 20_000), WIDE[:50], "expands to more than"),
        ("-".join(["."] * 40_000), WIDE[:5000], "expands to more than"),
        (":".join(WIDE[1:10_000]), WIDE, "interaction has more than"),
    ],
    ids=["crossing", "power", "repeats", "cancelling", "one interaction"],
)
def test_huge_expansions_are_refused_quickly(right, columns, words):
    start = time.process_time()
    assert words in refusal("y ~ " + right, columns)
    assert time.process_time() - start < 3


def test_a_long_formula_on_a_wide_table_is_quick_even_in_the_wrong_case():
    start = time.process_time()
    assert labels(parse_formula("y ~ " + " + ".join(WIDE[1:5001]).upper(), WIDE)) == WIDE[1:5001]
    assert time.process_time() - start < 1


def test_any_text_gives_a_formula_or_our_error():
    pieces = [
        *"abcy+-*:^/()~.,=`\\012 \n\0'\"%$é面\ud800",
        *["**", "<", "==", "&", "|", "cut(", "c(", "[", "]", " in ", "pmin(", "relevel(", "offset(", "lag(", "Inf"],
        "1e9",
        "raw",
        "df",
        "log(",
        "I(",
        "C(",
        "ns(",
        "poly(",
    ]
    chance = random.Random(2)
    parsed = 0
    for _ in range(runs := sized(5_000, 20_000)):
        letters = list(chance.choice(FROM_R)["formula"])
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(letters) + 1)
            letters[at : at + chance.randint(0, 2)] = chance.choices(pieces, k=chance.randint(0, 2))
        try:
            formula = parse_formula("".join(letters), COLUMNS)
        except LeastwiseError as error:
            assert str(error).endswith("^")
            continue
        parsed += 1
        assert len(set(map(frozenset, formula.terms))) == len(formula.terms)
        for part in {part for term in formula.terms for part in term}:
            assert parse_formula(f"{source(formula.target)} ~ {source(part)}", COLUMNS).terms == ((part,),)
    assert parsed > runs / 20
