"""Small tables to fit on, and a comparison of what was fitted."""

import numpy as np
import pandas as pd


def weather():
    """The 14 days of Quinlan (1986)."""
    words = {
        "outlook": ("ssorrrossrsoor", ["sunny", "overcast", "rainy"]),
        "temperature": ("hhhmcccmcmmmhm", ["hot", "mild", "cool"]),
        "humidity": ("hhhhnnnhnnnhnh", ["high", "normal"]),
        "windy": ("nynnnyynnnyyny", ["no", "yes"]),
        "play": ("nnyyynynyyyyyn", ["no", "yes"]),
    }
    table = pd.DataFrame(
        {
            name: [next(word for word in levels if word[0] == letter) for letter in letters]
            for name, (letters, levels) in words.items()
        }
    )
    return table.drop(columns="play"), table["play"]


def mixed_table(seed, n_rows=600, missing_share=0.1, n_classes=3, levels=(2, 4, 9, 40)):
    """Numbers and categories that all bear on a noisy label."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(n_rows, 3))
    columns = {f"n{k}": numbers[:, k].round(digits) for k, digits in enumerate((0, 1, 3))}
    score = numbers[:, 0] + np.sin(2 * numbers[:, 1]) + abs(numbers[:, 2])
    for size in levels:
        codes = (random.random(n_rows) ** 2 * size).astype(int)
        columns[f"c{size}"] = pd.Categorical.from_codes(codes, range(size))
        score += random.normal(size=size)[codes]
    score += random.normal(size=n_rows) / 2
    X = pd.DataFrame(columns)
    return X.mask(random.random(X.shape) < missing_share), pd.qcut(score, n_classes, labels=False)


def assert_same_trees(found, expected, label=""):
    for name, array in expected.model_.forest.arrays.items():
        np.testing.assert_array_equal(found.model_.forest.arrays[name], array, f"{label} {name}")
