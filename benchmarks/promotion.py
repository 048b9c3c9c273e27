"""Simulates years of nightly promotion tests: `python -m benchmarks.promotion`."""

from itertools import product

import numpy as np

from localizer.training.promotion import compute_alphas, is_significant_gain

# The fraction of fixes whose average precision changes, and the sizes of the changes.
_CHANGED_FRACTION, _CHANGES = 0.35, (0.02, 0.05, 0.08, 0.17, 0.25, 0.5, 0.67)


def draw_gains(rng, count, mean_gain):
    sizes = rng.choice(_CHANGES, count) * (rng.random(count) < _CHANGED_FRACTION)
    bias = mean_gain / (_CHANGED_FRACTION * np.mean(_CHANGES))
    return sizes * np.where(rng.random(count) < (1 + bias) / 2, 1, -1)


def simulate_year(rng, test_size, fixes_per_day, mean_gain, redrawn_fraction, get_alphas):
    """Return whether a model is promoted. Retraining redraws `redrawn_fraction` of the gains."""
    days = np.flatnonzero(arrivals := rng.poisson(fixes_per_day, 365))
    means = mean_gain, 0  # Of the ranking and of the gate.
    gains = [draw_gains(rng, test_size + arrivals.sum(), mean) for mean in means]
    gaps = [None, *np.diff(days, prepend=-1)]
    for start, gap in zip([0, *arrivals.cumsum()[days]], gaps, strict=True):
        for values, mean, alpha in zip(gains, means, get_alphas(gap), strict=True):
            window = values[start : start + test_size]
            if redrawn_fraction:
                rows = np.flatnonzero(rng.random(test_size) < redrawn_fraction)
                window[rows] = draw_gains(rng, len(rows), mean)
            if is_significant_gain(window, alpha):
                return True
    return False


def compute_promotion_rate(year_count, *scenario, get_alphas=compute_alphas):
    rng = np.random.default_rng(0)
    return np.mean([simulate_year(rng, *scenario, get_alphas) for _ in range(year_count)])


def main():
    print("| Held-out fixes | Fixes a day | Redrawn | Equal model | MAP +.02 | MAP +.045 |")
    for (size, rate), redrawn in product(((50, 0.2), (150, 1), (300, 5)), (0.1, 1)):
        rates = [
            compute_promotion_rate(500 if gain else 1000, size, rate, gain, redrawn)
            for gain in (0, 0.02, 0.045)
        ]
        print(f"| {size} | {rate} | {redrawn} |", *(f"{value:.1%} |" for value in rates))


if __name__ == "__main__":
    main()
