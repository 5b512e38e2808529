"""Forecast the sales of many shops from one frame, with a linear model over windows."""

import numpy as np
import pandas as pd

from batcher import Batcher, Dataset

PAST, FUTURE, DAYS = 14, 7, 200


def make_sales(shops=50):
    """Each shop has a weekly rhythm of its own. The rows come day by day, as in a log."""
    rng = np.random.default_rng(0)
    sold = np.tile(rng.normal(size=(7, shops)), (DAYS, 1))[:DAYS] + rng.normal(
        0, 0.1, (DAYS, shops)
    )
    day, shop = np.indices(sold.shape).reshape(2, -1)
    return pd.DataFrame({"day": day, "shop": [f"shop {n}" for n in shop], "sold": sold.ravel()})


def windows_of(sales):
    sales = sales.sort_values(["shop", "day"])
    return Dataset.from_table(sales, "sold").windows(PAST + FUTURE, groups=sales["shop"])


def main():
    # The frame is cut by time before there are windows, so none that is trained on sees the future.
    sales = make_sales()
    training, later = sales[sales["day"] < 150], sales[sales["day"] >= 150 - PAST]

    weights = np.zeros((PAST, FUTURE))
    for batch in Batcher(windows_of(training), 64, shuffle=True, seed=0, epochs=3):
        past, future = batch[:, :PAST], batch[:, PAST:]
        weights -= 0.05 * past.T @ (past @ weights - future) / len(batch)

    held_out = windows_of(later).to_arrays()
    errors = held_out[:, :PAST] @ weights - held_out[:, PAST:]
    print(f"{len(held_out)} later windows, mean error: {np.abs(errors).mean():.3f}")


if __name__ == "__main__":
    main()
