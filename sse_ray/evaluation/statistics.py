"""Intervals and paired tests in which questions that share a bridge count as one cluster."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from scipy.special import stdtr, stdtrit


class Observation(NamedTuple):
    cluster: str
    value: float


Sample = Mapping[str, Observation]
"""By question."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half the 95% interval. None when there is only one cluster."""
    p: float | None
    """Two-sided, against a mean of zero."""

    def text(self, form: str) -> str:
        return f"{self.mean:{form}}" + ("" if self.margin is None else f" ± {self.margin:{form.lstrip('+')}}")


def estimate(sample: Sample) -> Estimate:
    """The mean, with its cluster-robust standard error on (clusters - 1) degrees of freedom."""
    mean, residuals = fmean(value for _, value in sample.values()), defaultdict[str, float](float)
    for cluster, value in sample.values():
        residuals[cluster] += value - mean
    if (clusters := len(residuals)) < 2:
        return Estimate(mean, None, None)
    error = sqrt(clusters / (clusters - 1) * sum(residual**2 for residual in residuals.values())) / len(sample)
    p = 2 * stdtr(clusters - 1, -abs(mean) / error) if error > 1e-12 else float(abs(mean) < 1e-12)
    return Estimate(mean, float(stdtrit(clusters - 1, 0.975)) * error, float(p))


def paired(sample: Sample, baseline: Sample) -> Estimate | None:
    """The difference on the questions that both have. Rows with other questions can share ids, but not bridges too."""
    shared = {
        key: Observation(cluster, value - baseline[key].value)
        for key, (cluster, value) in sample.items()
        if key in baseline and baseline[key].cluster == cluster
    }
    return estimate(shared) if shared else None
