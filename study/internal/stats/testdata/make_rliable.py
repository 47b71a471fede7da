"""Prints rliable.json: rliable's and SciPy's figures for some pairs of samples.

pip install rliable==1.2.0 'pandas<3'
python make_rliable.py > rliable.json
"""

import json

import numpy as np
from rliable import library, metrics
from scipy import stats


def estimate(statistic, scores):
    points, intervals = library.get_interval_estimates(
        {"": scores}, lambda *samples: np.array([statistic(*samples)]), reps=20000
    )
    low, high = intervals[""].ravel()
    return {"value": points[""].item(), "low": low, "high": high}


def figures(x, y):
    runs_x, runs_y = np.array(x, float)[:, None], np.array(y, float)[:, None]
    exact = stats.PermutationMethod(n_resamples=np.inf)
    return {
        "x": x,
        "y": y,
        "iqm": estimate(metrics.aggregate_iqm, runs_x),
        "improvement": estimate(metrics.probability_of_improvement, [runs_x, runs_y]),
        "p": stats.mannwhitneyu(x, y, method=exact).pvalue,
    }


if __name__ == "__main__":
    np.random.seed(0)  # rliable resamples from the global stream
    pairs = [
        ([-150.5, -170, -161], [-190, -240.25, -201]),
        ([500, 500, 9.4, 500, 471.2], [500, 310.5, 488, 122, 500]),
        ([3.1, 2.2, 5.9, 4.4, 4.0, 0.3, 3.6], [2.5, 1.1, 3.3, 0.9, 2.0, 2.8]),
        (
            [2510, 1320, 4400, 3905, 1488, 2950, 3120, 1702, 5230, 2875],
            [1410, 1550, 2600, 980, 1275, 3010, 1630, 1390],
        ),
    ]
    print("[", ",\n".join(json.dumps(figures(x, y)) for x, y in pairs), "]", sep="\n")
