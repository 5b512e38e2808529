"""Cross-validation that keeps each patient's rows together, with `GroupKFold` and `select`.

Rows of one patient are alike. Folds that split a patient let the model recognise them, and so
report an accuracy that it will not have on new patients. No fold copies the data.
"""

import numpy as np
from sklearn.model_selection import GroupKFold, KFold

from batcher import Batcher, Dataset

PATIENTS, VISITS, FEATURES = 60, 20, 100
FOLDS = 5
LEARNING_RATE = 0.1


def make_data():
    """Each patient has one diagnosis, which the first feature shows, and quirks in all others."""
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(PATIENTS), VISITS)
    diagnoses = patients % 2
    features = rng.normal(size=(PATIENTS, FEATURES))[patients]
    features += rng.normal(0, 0.3, features.shape)
    features[:, 0] += 3 * diagnoses - 1.5
    return features, diagnoses, patients


def train(rows):
    weights = np.zeros(FEATURES)
    for x, y in Batcher(rows, 32, shuffle=True, seed=0, epochs=10):
        chances = 1 / (1 + np.exp(-x @ weights))
        weights -= LEARNING_RATE * x.T @ (chances - y) / len(x)
    return weights


def cross_validate(rows, folds):
    """The share of all rows that are classed rightly by the model that did not train on them."""
    correct = 0
    for training, held_out in folds:
        weights = train(rows.select(training))
        for x, y in Batcher(rows.select(held_out), 128):
            correct += np.count_nonzero((x @ weights > 0) == y)
    return correct / len(rows)


if __name__ == "__main__":
    features, diagnoses, patients = make_data()
    rows = Dataset.from_tensor_slices((features, diagnoses))
    by_row = KFold(FOLDS, shuffle=True, random_state=0).split(features)
    by_patient = GroupKFold(FOLDS).split(features, diagnoses, patients)
    print(f"Folds of rows, which leak: {cross_validate(rows, by_row):.1%}")
    print(f"Folds of patients:         {cross_validate(rows, by_patient):.1%}")
