"""The ten tables of the SAWAR paper, on which every defence and default here was developed."""

from robustsurv.data.catalogue.entry import Dataset

DEVELOPMENT = {
    "TRACE": Dataset(
        source="https://rdrr.io/cran/timereg/man/TRACE.html",
        rows=1878,
        checksum="5f507854b85e513a",
        outcome="death after a myocardial infarction",
    ),
    "stagec": Dataset(
        source="https://rdrr.io/cran/rpart/man/stagec.html",
        rows=146,
        checksum="6d6c8e01398957d2",
        outcome="progression of prostate cancer",
    ),
    "flchain": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/flchain.html",
        rows=7874,
        checksum="77fd958fd7e0a3bc",
        outcome="death",
        leaks={"fac_chapter": "the cause of death"},
    ),
    "Aids2": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/MASS/html/Aids2.html",
        rows=2839,
        checksum="6cdccb76a7358a6a",
        outcome="death after a diagnosis of AIDS",
    ),
    "Framingham": Dataset(
        source="https://math.montana.edu/shancock/courses/stat439/R/Week4-GLMIntro-Framingham.html",
        rows=4699,
        checksum="e73800f7ea69215a",
        outcome="coronary heart disease",
    ),
    "dataDIVAT1": Dataset(
        source="https://rdrr.io/cran/RISCA/man/dataDIVAT1.html",
        rows=5943,
        checksum="ad22341eb453b414",
        outcome="kidney graft failure or death",
    ),
    "prostate": Dataset(
        source="https://hbiostat.org/data/repo/Cprostate.html",
        rows=502,
        checksum="8b21229613ca616e",
        outcome="death with prostate cancer, of any cause",
    ),
    "zinc": Dataset(
        source="https://rdrr.io/cran/NestedCohort/man/zinc.html",
        rows=431,
        checksum="125dea7a8da8f1f9",
        outcome="oesophageal cancer",
        leaks={"fac_zincset": "marks a subsample that was drawn by outcome"},
    ),
    "retinopathy": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/retinopathy.html",
        rows=394,
        checksum="e26409f73301e488",
        outcome="loss of vision in one eye",
        patient="id",
    ),
    "LeukSurv": Dataset(
        source="https://rdrr.io/cran/spBayesSurv/man/LeukSurv.html",
        rows=1043,
        checksum="0a05caba26ee8202",
        outcome="death with leukaemia",
    ),
}
