import json

import pandas as pd

from robustsurv.studies.tradeoff import Options, run


def test_the_study_scores_every_weight_beside_the_undefended_network(tmp_path):
    assert Options().threat.keeps_categories_valid
    run(
        tmp_path,
        Options(datasets=["stagec"], defences=["separation"], weights=[0.3], seeds=1, category_changes=None),
    )
    scores = pd.read_csv(tmp_path / "scores.csv").set_index("method")
    assert scores["robust_weight"].to_dict() == {"baseline": 0, "separation": 0.3}
    assert (scores["certified"] <= scores["clean"]).all()
    assert scores.loc["separation", "certified"] > scores.loc["baseline", "certified"] + 0.1
    (figure,) = json.loads((tmp_path / "study.json").read_text())["figures"]
    assert (tmp_path / figure["file"]).read_text().count("<path") > 5
