"""Tables in which another cause competes with the event. They take only what is known at time 0."""

from robustsurv.data.catalogue.entry import Dataset, Recipe

_R_MANUAL = "https://stat.ethz.ch/R-manual/R-devel/library"

COMPETING = {
    "mgus2": Dataset(
        source=f"{_R_MANUAL}/survival/html/mgus2.html",
        rows=1384,
        checksum="becb1700d3d67066",
        outcome="progression of a monoclonal gammopathy; death competes",
        recipe=Recipe(
            package="survival",
            table="mgus2",
            time="ptime",
            event=("pstat", 1),
            competing=("death", 1),
            columns=("num_age", "fac_sex", "num_hgb", "num_creat", "num_mspike"),
        ),
    ),
    "pbc_competing": Dataset(
        source=f"{_R_MANUAL}/survival/html/pbc.html",
        rows=418,
        checksum="824f352ed4cd91f6",
        outcome="death with biliary cirrhosis; a transplant competes",
        recipe=Recipe(
            package="survival",
            table="pbc",
            time="time",
            event=("status", 2),
            competing=("status", 1),
            # The other measurements were taken only of the 312 patients in the trial.
            columns=(
                "num_age",
                "fac_sex",
                "fac_edema",
                "fac_stage",
                "num_bili",
                "num_albumin",
                "num_platelet",
                "num_protime",
            ),
        ),
    ),
    "Melanoma_competing": Dataset(
        source=f"{_R_MANUAL}/MASS/html/Melanoma.html",
        rows=205,
        checksum="22fc4dcd2e88c14a",
        outcome="death from melanoma; other deaths compete",
        recipe=Recipe(
            package="MASS",
            table="Melanoma",
            time="time",
            event=("status", 1),
            competing=("status", 3),
            columns=("num_age", "fac_sex", "num_thickness", "fac_ulcer"),
        ),
    ),
    "follic_competing": Dataset(
        source="https://rdrr.io/cran/randomForestSRC/man/follic.html",
        rows=541,
        checksum="f66b2905a504b369",
        outcome="relapse of lymphoma; death competes",
        recipe=Recipe(
            package="SurvSet",
            table="follic",
            time="time",
            event=("event", 1),
            competing=("event", 2),
            columns=("num_age", "num_hgb", "fac_clinstg", "fac_ch"),
        ),
    ),
    "prostateSurvival_competing": Dataset(
        source="https://rdrr.io/cran/asaur/man/prostateSurvival.html",
        rows=14294,
        checksum="f0d837f08d1ecfc6",
        outcome="death from prostate cancer, simulated from published curves; other deaths compete",
        recipe=Recipe(
            package="asaur",
            table="prostateSurvival",
            time="survTime",
            event=("status", 1),
            competing=("status", 2),
            columns=("fac_grade", "fac_stage", "fac_ageGroup"),
        ),
    ),
    "flchain_competing": Dataset(
        source=f"{_R_MANUAL}/survival/html/flchain.html",
        rows=7874,
        checksum="d6f382c828782e52",
        outcome="death from a circulatory disease; other deaths compete",
        recipe=Recipe(
            package="survival",
            table="flchain",
            time="futime",
            event=("chapter", "Circulatory"),
            competing=("death", 1),
            columns=("num_age", "fac_sex", "num_kappa", "num_lambda", "num_creatinine", "fac_mgus"),
        ),
    ),
}
