"""Scores for right-censored outcomes, and bootstrap intervals for them."""

from robustsurv.metrics.antolini import antolini_concordance, antolini_times
from robustsurv.metrics.brier_score import brier, brier_times, integrated_brier
from robustsurv.metrics.calibration import d_calibration, d_calibration_test, own_time_survival
from robustsurv.metrics.dynamic_auc import auc, mean_auc
from robustsurv.metrics.harrell import concordance
from robustsurv.metrics.likelihood import nll, nll_times
from robustsurv.metrics.resampling import bootstrap
from robustsurv.metrics.ties import tied_pairs
from robustsurv.metrics.uno import uno_concordance

__all__ = [
    "antolini_concordance",
    "antolini_times",
    "auc",
    "bootstrap",
    "brier",
    "brier_times",
    "concordance",
    "d_calibration",
    "d_calibration_test",
    "integrated_brier",
    "mean_auc",
    "nll",
    "nll_times",
    "own_time_survival",
    "tied_pairs",
    "uno_concordance",
]
