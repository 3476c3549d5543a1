"""What the leak check flags in SurvSet's static tables of up to 600 numeric columns."""

from SurvSet.data import SurvLoader

from robustsurv.data.files.leaks import find_leaks
from robustsurv.data.survset import load_survset
from robustsurv.outcomes import Outcomes

if __name__ == "__main__":
    names, columns = SurvLoader().df_ds.query("not is_td and n_num <= 600")["ds"], 0
    for name in names:
        table = load_survset(name)
        features = table.drop(columns=["pid", "time", "event"])
        outcomes = Outcomes(table["time"].to_numpy(float), table["event"].to_numpy() == 1)
        columns += features.shape[1]
        for column, evidence in find_leaks(features, outcomes).items():
            print(f"{name}: {column}: {evidence}")
    print(f"{len(names)} tables, {columns} columns")
