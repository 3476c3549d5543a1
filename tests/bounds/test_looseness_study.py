import pandas as pd

from robustsurv.studies import looseness


def test_the_exact_range_lies_between_the_attack_and_every_bound(tmp_path):
    options = looseness.Options(dataset="stagec", methods=["baseline"], eps=[0.02], rows=2, seconds=60)
    looseness.run(tmp_path, options)
    widths = pd.read_csv(tmp_path / "widths.csv")
    assert len(widths) == 2 and (widths["pgd"] > 0).all()
    assert (widths["pgd"] <= widths["solver"] + 1e-4).all()
    assert widths[list(looseness.BOUNDERS)].ge(widths["solver"] - 1e-4, axis=0).all(axis=None)
