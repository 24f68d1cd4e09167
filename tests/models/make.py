"""Save a model of every kind in the current format, with its predictions, for later versions to open.

With names as arguments, only those models are saved. The folder of a released format is never made again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from leastwise.store import VERSION

MODELS = {
    "automatic": {"target": "price", "drop": "sold,rare_win,weight"},
    "filled": {
        "formula": "price ~ log(area) + age * garden + town * garden + rooms",
        "missing": "impute",
        "na": "-999,Lyon,3",
    },
    "linear": {"formula": "price ~ age + town + rooms", "weights": "weight", "se": "hc3", "reference": "town=Oslo"},
    "transformed": {
        "formula": "log(price) ~ ns(area, 3) + poly(age, 2) + scale(rooms):garden + C(rooms) + I(age/area)"
    },
    "derived": {
        "formula": "log(price / area) ~ cut(age, c(-Inf, 30, Inf)) + I(town == 'Oslo') + month(listed) + abs(rooms)",
        "where": "weight < 3",
        "se": "robust",
    },
    "selected": {"target": "price", "features": "area,age,weight,garden", "select": True, "cluster": "town"},
    "no_intercept": {"formula": "price ~ 0 + garden + area + I(2 * area)", "counts": "weight"},
    "logistic": {"formula": "sold ~ area + garden * age", "threshold": 0.4, "test_size": 0.2},
    "firth": {"formula": "rare_win ~ age + garden"},
    "linear_classifier": {"formula": "sold ~ area + garden", "family": "linear", "map": "garden=yes:1,no:0"},
    "curved": {"target": "price", "drop": "sold,rare_win,weight", "shape": "curved"},
    "curved_logistic": {"target": "sold", "drop": "price,rare_win,weight", "shape": "curved"},
    "curved_ceiling": {"formula": "rooms ~ area + age", "shape": "curved"},
    "poisson": {"formula": "rooms ~ age + garden + offset(area / 400)", "exposure": "weight"},
    "negative_binomial": {"formula": "area ~ age + town", "family": "negative-binomial"},
    "gamma": {"formula": "price ~ log(area) + garden", "family": "gamma"},
    "probit": {"formula": "sold ~ area + garden", "family": "probit"},
    "quantile": {"formula": "price ~ area + garden", "quantile": 0.9},
    "multinomial": {"formula": "weight ~ area + garden + town", "family": "multinomial"},
    "ordinal": {"formula": "weight ~ area + garden", "order": "1,2,3"},
    "absorbed": {"formula": "log(price) ~ area + age | rooms + garden:weight", "cluster": "rooms,weight"},
    "lasso": {"formula": "price ~ area + age + town", "penalty": "lasso"},
    "logistic_ridge": {"formula": "sold ~ area + age + town", "penalty": "ridge", "strength": 0.05},
}
# These need other rows or are several models, so not all that can be done with the others can be done with them.
OTHERS = {
    "groups": {"formula": "sold ~ area + age", "by": "garden"},
    "lagged": {"formula": "price ~ area + lag(price, 1) + diff(area)", "time": "day", "se": "hac"},
    "many_levels": {"formula": "price ~ area + C(day)"},
}


def houses(rows=160):
    rng = np.random.default_rng(0)
    area, age, garden = rng.integers(30, 200, rows), rng.integers(1, 90, rows), rng.random(rows) < 0.5
    towns = ["Oslo", "Köln", " oslo", "北京", "Lyon", None, *(f"hamlet {index}" for index in range(9))]
    price = 900 * area * np.exp(0.2 * garden - 0.004 * age + rng.normal(0, 0.15, rows))
    return pl.DataFrame(
        {
            "area": [f"{value} m2" for value in area],
            "age": [-999 if row % 23 == 5 else int(value) for row, value in enumerate(age)],
            "rooms": np.clip(area // 40, 1, 4),
            "garden": np.where(garden, "yes", "no"),
            "town": [towns[index] for index in rng.choice(15, rows, p=[0.2] * 2 + [0.12] * 4 + [0.12 / 9] * 9)],
            "listed": [
                f"{day}/{month}/2024" for day, month in zip(rng.integers(1, 29, rows), rng.integers(1, 13, rows))
            ],
            "weight": rng.integers(1, 4, rows),
            "sold": np.where(rng.logistic(size=rows) + (area - 110) / 50 > 0, "Yes", "No"),
            "rare_win": (garden & (rng.random(rows) < 0.4)).astype(int),
            "price": [f"${value:,.0f}" for value in price],
        }
    )


def fitted(name, table):
    options = ({} if name == "automatic" else {"na": "-999"}) | (MODELS | OTHERS)[name]
    days = table.with_row_index("day")
    tables = {"lagged": days, "many_levels": pl.concat([days, houses(300).with_row_index("day")])}
    return lw.fit(tables.get(name, table), **options)


def main(names):
    folder, table = Path(__file__).parent / f"v{VERSION}", houses()
    folder.mkdir(exist_ok=True)
    odd = table.head(3).with_columns(town=pl.Series(["Rome", None, "LYON"]), area=pl.Series(["900", "50 m2", "big"]))
    pl.concat([table.head(9), odd]).write_csv(folder / "rows.csv")
    table.head(5).with_row_index("day", len(table)).write_csv(folder / "lagged.csv")
    table.head(5).with_row_index("day", 297).write_csv(folder / "many_levels.csv")
    for name in names:
        model = fitted(name, table)
        model.save(folder / f"{name}.json")
        rows = folder / f"{name}.csv"
        predictions = model.explain(rows if rows.exists() else folder / "rows.csv").to_dict(as_series=False)
        (folder / f"{name}.predictions.json").write_text(json.dumps(predictions) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS | OTHERS)
