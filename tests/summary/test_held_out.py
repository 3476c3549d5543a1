import numpy as np
import pandas as pd
import pytest
from summary.runs import made_up, written

RUN = {"datasets": ["zinc", "a", "stagec", "b", "c"], "methods": ["baseline", "sawar"], "seeds": 3}


def overfitted(rows):
    """sawar wins on the development tables, and loses on the others."""
    development = rows["dataset"].isin(["zinc", "stagec"])
    return np.where(rows["method"] == "sawar", np.where(development, 0.8, 0.5), 0.6)


def concordance(folder):
    scores = pd.read_csv(folder / "tables/held_out.csv")
    scores = scores.query("metric == 'concordance' and attack == 'fgsm average'")
    return scores.set_index(["group", "method"])[["mean", "rank", "datasets"]].T.to_dict("list")


def test_each_group_is_scored_and_ranked_by_itself(tmp_path):
    written(made_up(overfitted, **RUN), tmp_path)
    assert concordance(tmp_path) == {
        ("development", "sawar"): [0.8, 1, 2],
        ("development", "baseline"): [0.6, 2, 2],
        ("held out", "baseline"): [0.6, 1, 3],
        ("held out", "sawar"): [0.5, 2, 3],
    }
    page = (tmp_path / "tables/held_out.md").read_text()
    development, held_out, *_ = (
        " ".join(page.split()).partition("2 development datasets")[2].split("3 held-out datasets")
    )
    assert development.index("| sawar | 0.800 (") < development.index("| baseline | 0.600 (")
    assert held_out.index("| baseline | 0.600 (") < held_out.index("| sawar | 0.500 (")
    summary = " ".join((tmp_path / "summary.md").read_text().split())
    assert "2 development datasets" + development.partition(" Each method")[0] in summary


def test_a_missing_score_is_named_and_touches_only_its_group(tmp_path):
    def values(rows):
        return np.where((rows["dataset"] == "b") & (rows["method"] == "sawar"), np.nan, overfitted(rows))

    scores = concordance(written(made_up(values, **RUN), tmp_path))
    assert scores["held out", "baseline"] == [0.6, 1, 2]
    assert scores["development", "sawar"] == [0.8, 1, 2]
    assert "Left out b (no score for sawar" in (tmp_path / "tables/held_out.md").read_text()


@pytest.mark.parametrize("datasets", [["zinc", "stagec"], ["colon", "a"]])
def test_one_group_alone_gives_no_comparison(datasets, tmp_path):
    written(made_up(datasets=datasets), tmp_path)
    assert not list(tmp_path.glob("tables/held_out.*"))
    assert "held-out" not in (tmp_path / "summary.md").read_text()


def test_a_stored_run_with_the_papers_kidney_table_counts_it_as_development(tmp_path):
    written(made_up(overfitted, **RUN | {"datasets": ["zinc", "dataDIVAT1", "a"]}), tmp_path)
    scores = concordance(tmp_path)
    assert (scores["development", "baseline"][2], scores["held out", "baseline"][2]) == (2, 1)
