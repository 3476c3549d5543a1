"""The tables of gene expression: which are in, and that none gives its outcomes away."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
from SurvSet.data import SurvLoader

from robustsurv.benchmark.parameters import read_parameters
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.data.catalogue import OMICS, SOUND
from robustsurv.outcomes import Outcomes
from robustsurv.studies.benchmark_splits import benchmark_splits
from robustsurv.survival.pairs import Pairs

LOADER = SurvLoader()


@cache
def table(name):
    return LOADER.load_dataset(name)["df"].reset_index(drop=True)


def test_the_preset_holds_the_wide_tables_with_fifty_events():
    index = LOADER.df_ds
    wide = index["ds"][~index["is_td"] & (index["n_num"] > 200)]
    assert {name for name in wide if table(name)["event"].sum() >= 50} == {*OMICS, "chop"} - {"NSBCD"}
    assert read_parameters(WORKFLOW, "omics")["datasets"] == list(OMICS)
    assert not OMICS.keys() & SOUND


def test_chop_shares_patients_with_dlbcl():
    """Its first 181 rows are the earlier cohort. Shifted times show how many match by chance."""
    ours, theirs = table("DLBCL"), table("chop")[:181].query("time > 5")

    def outcomes(rows, shift):
        return Counter(zip((rows["time"] + shift).round(1), rows["event"], strict=True))

    def matches(shift):
        return (outcomes(ours, shift) & outcomes(theirs, 0)).total()

    assert matches(0) > 1.5 * max(map(matches, (-0.1, 0.1, 0.2, 0.3)))


def test_a_small_table_has_its_checksum_and_splits():
    """Every run checks the others, which take seconds each."""
    ((split, test),) = benchmark_splits("MCLcleaned", seeds=1)
    assert (len(split.train), len(test), split.x.shape[1]) == (55, 18, 574)


@pytest.mark.parametrize("name", OMICS)
def test_rows_are_distinct_patients_with_possible_outcomes(name):
    rows = table(name)
    genes = rows.filter(regex="^num_").to_numpy(float)
    assert len(rows) == rows["pid"].nunique() == OMICS[name].rows
    assert set(rows["event"]) == {0, 1}
    assert rows["time"].min() >= 0
    assert np.abs(genes).max() < 20  # logarithms, so no code for a missing value
    assert np.triu(np.corrcoef((genes - genes.mean(0)) / genes.std(0)), 1).max() < 0.8
    assert set(rows.filter(regex="^fac_")) == set(OMICS[name].copies)


@pytest.mark.parametrize("name", OMICS)
def test_the_genes_were_not_chosen_by_the_outcomes(name):
    """Such a choice would leave no gene that predicts as little as noise does."""
    rows, rng = table(name), np.random.default_rng(0)
    pairs = Pairs(Outcomes(rows["time"].to_numpy(float), rows["event"].to_numpy() == 1))
    genes = rng.choice(rows.filter(regex="^num_").to_numpy(float).T, 150, replace=False)
    real, noise = (
        np.abs([pairs.count(gene).concordance() - 0.5 for gene in each])
        for each in (genes, rng.permuted(genes, axis=1))
    )
    assert (real < np.median(noise)).mean() > 0.15
    assert real.max() < 0.3
