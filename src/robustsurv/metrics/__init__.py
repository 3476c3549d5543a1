"""Scores for right-censored outcomes."""

from robustsurv.metrics.brier_score import brier, brier_times, integrated_brier
from robustsurv.metrics.harrell import concordance
from robustsurv.metrics.likelihood import nll, nll_times

__all__ = ["brier", "brier_times", "concordance", "integrated_brier", "nll", "nll_times"]
