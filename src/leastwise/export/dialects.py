"""Each operation as SQL. A dialect's own patterns are written in it; sqlglot translates the rest."""

from typing import Literal

from msgspec import field

from leastwise.records import Record

# A full stop after a letter, or a point and zeros after a whole number.
_ENDING = "'^(-?[0-9]+)[.]0+$|([a-z]|[^ -~])[.]$'"
_PLAIN = "REPLACE(LOWER(TRANSLATE(b, c, d)), ' ', '')"
_QUICK = "'[^ -~]|[.]'"

# The operands are a, b, c and d. No pattern raises an error for a number that it is not defined for.
PATTERNS = {
    "number": "CASE WHEN a + 0 BETWEEN -1e308 AND 1e308 THEN CAST(a AS DOUBLE) END",
    "text": "COALESCE(CAST(a AS TEXT), '')",
    "double": "CAST(a AS DOUBLE)",
    "character": "CHR(a)",
    "/": "CAST(a AS DOUBLE) / NULLIF(b, 0)",
    "^": "CASE WHEN a > 0 OR (a = 0 AND b >= 0) OR (a < 0 AND b = FLOOR(b)) THEN POWER(a, b) END",
    "whole power": "POWER(a, b)",
    "ln": "CASE WHEN a > 0 THEN LN(a) END",
    "exp": "CASE WHEN a < -700 THEN 0 WHEN a < 709 THEN EXP(a) END",
    "logistic": "CASE WHEN a < -700 THEN 0 WHEN a > 700 THEN 1 ELSE 1 / (1 + EXP(-CAST(a AS DOUBLE))) END",
    "sqrt": "CASE WHEN a >= 0 THEN SQRT(a) END",
    "abs": "ABS(a)",
    "floor": "FLOOR(a)",
    "least": "CASE WHEN a < b THEN a WHEN a >= b THEN b END",
    "greatest": "CASE WHEN a > b THEN a WHEN a <= b THEN b END",
    "year": "EXTRACT(YEAR FROM CAST('1970-01-01' AS DATE) + CAST(FLOOR(a) AS INT))",
    "month": "EXTRACT(MONTH FROM CAST('1970-01-01' AS DATE) + CAST(FLOOR(a) AS INT))",
    "trim": "TRIM(a, b)",
    "spaced": "TRIM(a)",
    "first word": "SUBSTRING(a, 1, STR_POSITION(a || ' ', ' ') - 1)",
    "later words": "LTRIM(SUBSTRING(a, STR_POSITION(a || ' ', ' ')))",
    "join": "a || b",
    "or else": "COALESCE(a, b)",
    "unless": "NULLIF(a, b)",
}


class Dialect(Record, frozen=True):
    """`shape` is how named steps are kept out of the result. `point` follows a decimal, to make it a double.

    `patterns` has `date` and `key`, whose operands are a text, that text with its longer swaps made, and the letters to
    swap with their replacements. Where text would be taken for a number or a date, `bad number` and `bad date` tell.
    """

    shape: Literal["exclude", "lateral", "nested", "json"]
    point: str
    patterns: dict[str, str] = field(default_factory=dict)


DIALECTS = {
    "duckdb": Dialect(
        "exclude",
        "e0",
        {
            "date": "EPOCH(a) / 86400",
            "key": rf"CASE WHEN REGEXP_MATCHES(a, {_QUICK}) THEN REGEXP_REPLACE({_PLAIN}, {_ENDING}, '\1\2') "
            "ELSE REPLACE(LOWER(a), ' ', '') END",
        },
    ),
    "postgres": Dialect(
        "nested",
        "",
        {
            "date": "CASE WHEN ISFINITE(a) THEN CAST(EXTRACT(EPOCH FROM a) AS DOUBLE PRECISION) / 86400 END",
            "key": rf"CASE WHEN a ~ {_QUICK} THEN REGEXP_REPLACE({_PLAIN}, {_ENDING}, '\1\2') "
            "ELSE REPLACE(LOWER(a), ' ', '') END",
        },
    ),
    "sqlite": Dialect(
        "json",
        "",
        {
            "number": "CASE WHEN CAST(a AS REAL) BETWEEN -1e308 AND 1e308 AND a <> '' THEN CAST(a AS REAL) END",
            "bad number": "TYPEOF(a) IN ('text', 'blob') AND a <> ''",
            "date": "ROUND((JULIANDAY(a) - 2440587.5) * 86400000) / 86400000",
            "bad date": "a <> '' AND NOT (a GLOB '[0-9][0-9][0-9][0-9]-*' AND JULIANDAY(a) IS NOT NULL)",
            "year": "CAST(STRFTIME('%Y', FLOOR(a) * 86400, 'unixepoch') AS REAL)",
            "month": "CAST(STRFTIME('%m', FLOOR(a) * 86400, 'unixepoch') AS REAL)",
            # SQLite has no TRANSLATE, and lowers only ASCII.
            "plain": "REPLACE(LOWER(CASE WHEN a GLOB '*[^ -~]*' THEN (WITH RECURSIVE swap(n, s) AS (SELECT 1, b "
            "UNION ALL SELECT n + 1, REPLACE(s, SUBSTR(c, n, 1), SUBSTR(d, n, 1)) FROM swap WHERE n <= LENGTH(c)) "
            "SELECT s FROM swap ORDER BY n DESC LIMIT 1) ELSE a END), ' ', '')",
            "key": "CASE WHEN a GLOB '*[a-z].' OR a GLOB '*[^ -~].' THEN RTRIM(a, '.') "
            "WHEN a GLOB '*[0-9].0*' AND RTRIM(LTRIM(a, '-0123456789'), '0') = '.' THEN RTRIM(RTRIM(a, '0'), '.') "
            "ELSE a END",
        },
    ),
    "mysql": Dialect(
        "lateral",
        "e0",
        {
            "bad number": "a IS NOT NULL AND CHARSET(a) <> 'binary'",
            "date": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', a) / 864e8",
            "bad date": "a IS NOT NULL AND CHARSET(a) <> 'binary'",
            "character": "CONVERT(CHAR(a USING utf16) USING utf8mb4)",
            "year": "YEAR(FROM_DAYS(FLOOR(a) + 719528))",
            "month": "MONTH(FROM_DAYS(FLOOR(a) + 719528))",
            "trim": "REGEXP_REPLACE(CONVERT(a USING utf8mb4), '^[[:space:]]+|[[:space:]]+$', '') "
            "COLLATE utf8mb4_0900_bin",
            # MySQL has no TRANSLATE. This collation looks past case and width, but not past accents.
            "key": rf"REGEXP_REPLACE(REGEXP_REPLACE(LOWER(CONVERT(b USING utf8mb4)), '[[:space:]]', ''), {_ENDING}, "
            "'$1$2') COLLATE utf8mb4_0900_as_ci",
        },
    ),
    "bigquery": Dialect(
        "exclude",
        "",
        {
            "date": "UNIX_MICROS(CAST(a AS TIMESTAMP)) / 864e8",
            "key": rf"REGEXP_REPLACE({_PLAIN}, {_ENDING}, '\\1\\2')",
        },
    ),
    "snowflake": Dialect(
        "exclude",
        "",
        {
            "bad number": "IS_VARCHAR(TO_VARIANT(a))",
            "date": "CAST(DATE_PART(EPOCH_MICROSECOND, a) AS DOUBLE) / 864e8",
            "key": rf"REGEXP_REPLACE({_PLAIN}, {_ENDING}, '\\1\\2')",
        },
    ),
    "spark": Dialect(
        "lateral",
        "e0",
        {
            "bad number": "TYPEOF(a) = 'string'",
            "date": "UNIX_MICROS(CAST(a AS TIMESTAMP)) / 864e8",
            "bad date": "TYPEOF(a) NOT IN ('date', 'timestamp', 'timestamp_ntz', 'void')",
            "character": "DECODE(UNHEX(LPAD(HEX(a), 4, '0')), 'UTF-16BE')",
            "key": f"REGEXP_REPLACE({_PLAIN}, {_ENDING}, '$1$2')",
        },
    ),
}
