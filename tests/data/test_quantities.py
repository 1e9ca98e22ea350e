import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from treeforge import DecisionTreeClassifier
from treeforge.data.quantities import QuantityError
from treeforge.data.source import infer_schema

NUMBERS = np.random.default_rng(0).integers(1, 100_000, 400).tolist()
DAYS = pd.date_range("2024-01-01", periods=400)


def letters(n):
    return chr(65 + n % 26) + chr(65 + n // 26 % 26)


@pytest.mark.parametrize("stray", [" ", "?", "unknown"])
@pytest.mark.parametrize(
    "write", [lambda n: n / 100, lambda n: f"{n / 100:.2f}", str, lambda n: str(n % 9000 + 1000)]
)
def test_one_odd_value_does_not_make_amounts_categories(write, stray):
    X = pd.DataFrame({"amount": [*map(write, NUMBERS), stray]})
    model, y = DecisionTreeClassifier(), np.arange(len(X)) % 2
    with pytest.raises(ValueError, match="Column 'amount' holds numbers as text") as caught:
        model.fit(X, y)
    for part in f"odd values are {stray!r}", "pd.to_numeric", "categorical_features":
        assert part in str(caught.value)
    assert not hasattr(model, "model_")
    model.set_params(categorical_features=["amount"]).fit(X, y)


@pytest.mark.parametrize(
    "texts",
    [
        [f"R$ {n / 100:.2f}" for n in NUMBERS],
        [f"USD {n / 10:,.2f}" for n in NUMBERS],
        [f"{n:,} €".replace(",", ".") for n in NUMBERS],
        [f"{n % 80 + 40}kg" for n in NUMBERS],
        [f"{n % 300} m2" for n in NUMBERS],
        [f"{n % 99}.{n % 7}{'kM'[n % 2]}" for n in NUMBERS],
        [f"{n % 100}%" for n in NUMBERS],
        [f"{n % 24}:{n % 59:02}" for n in NUMBERS],
        [str(n % 70 - 18) for n in NUMBERS],
        [str(n % 10) if n % 11 else "?" for n in NUMBERS],
        *(
            DAYS.strftime(form).tolist()
            for form in (
                "%Y-%m-%d %H:%M:%S EST",
                "%Y-%m-%d",
                "%d/%m/%Y",
                "%a, %d %b %Y",
                "%B %d, %Y",
            )
        ),
    ],
    ids=lambda texts: texts[0],
)
def test_quantities_are_refused_in_any_container(texts):
    for make in pd.DataFrame, pl.DataFrame, pa.table:
        with pytest.raises(QuantityError, match=r"Column 'a' holds .* as text"):
            infer_schema(make({"a": texts}))
    declared = [
        pd.DataFrame({"a": texts}, dtype="category"),
        pl.DataFrame({"a": texts}, {"a": pl.Categorical}),
        pa.table({"a": pa.array(texts).dictionary_encode()}),
    ]
    assert [infer_schema(X).columns[0].kind for X in declared] == ["category"] * 3


@pytest.mark.parametrize(
    "texts",
    [
        [f"{n:05}" for n in NUMBERS] + ["unknown"],
        [f"9{n % 10_000:04}" for n in NUMBERS] + ["", "90210-1234"],
        [f"{n % 9000 + 1000} {letters(n)}" for n in NUMBERS],
        [f"{letters(n)}{n % 20} {n % 9}{letters(n // 7)}" for n in NUMBERS],
        [f"{n % 900 + 100}-{n % 10_000:04}" for n in NUMBERS],
        [f"{n % 900 + 100} {n % 1000:03}" for n in NUMBERS],
        [str(n % 90) for n in NUMBERS],
        [f"SKU-{n}" for n in NUMBERS],
        [f"P{n}" for n in NUMBERS],
        [f"{n}-XL" for n in NUMBERS],
        [f"{n % 80_000 + 10_000}{'' if n % 9 else 'C'}" for n in NUMBERS],
        [f"Store {n % 300}" for n in NUMBERS],
        [f"E{n % 90 + 10}.{n % 7}" for n in NUMBERS],
        [f"{n % 40}{'ABC'[n % 3]}" for n in NUMBERS],
        [f"10.{n % 7}.{n % 200}.{n % 251}" for n in NUMBERS],
        [f"{n % 30 * 5}-{n % 30 * 5 + 4}" for n in NUMBERS],
        ["1", "2", "3", "4", "5", "6", "7+"],
        ["36 months", "60 months"],
    ],
    ids=lambda texts: texts[0],
)
def test_codes_fit_as_they_are(texts):
    assert infer_schema({"a": texts}).columns[0].categories == tuple(sorted(set(texts)))
