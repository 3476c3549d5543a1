"""The ten cohorts of the SAWAR paper, on which every defence and default here was developed.

`dataDIVAT2` stands in for the paper's `dataDIVAT1`, another sample of the same registry.
"""

from robustsurv.data.catalogue.entry import ENTRY_DATE, Dataset, Mends, missing_level

DEVELOPMENT = {
    "TRACE": Dataset(
        source="https://rdrr.io/cran/timereg/man/TRACE.html",
        rows=1878,
        checksum="5f507854b85e513a",
        outcome="death from myocardial infarction; other deaths are censored",
    ),
    "stagec": Dataset(
        source="https://rdrr.io/cran/rpart/man/stagec.html",
        rows=146,
        checksum="6d6c8e01398957d2",
        outcome="progression of prostate cancer",
        mends=missing_level("fac_eet"),
        copies=("fac_gleason",),
    ),
    "flchain": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/flchain.html",
        rows=7874,
        checksum="77fd958fd7e0a3bc",
        outcome="death",
        leaks={"fac_chapter": "the cause of death"},
        not_baseline=dict.fromkeys(["num_sample_yr", "fac_sample_yr"], ENTRY_DATE),
    ),
    "Aids2": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/MASS/html/Aids2.html",
        rows=2843,
        checksum="6cdccb76a7358a6a",
        outcome="death after a diagnosis of AIDS",
        # SurvSet drops a row that equals an earlier one, though the table has no id to tell them apart.
        mends=Mends(merged=(1232, 1314, 1401, 1686)),
    ),
    "Framingham": Dataset(
        source="https://math.montana.edu/shancock/courses/stat439/R/Week4-GLMIntro-Framingham.html",
        rows=4699,
        checksum="e73800f7ea69215a",
        outcome="coronary heart disease",
        not_baseline={"fac_month": ENTRY_DATE},
    ),
    "dataDIVAT2": Dataset(
        source="https://rdrr.io/cran/RISCA/man/dataDIVAT2.html",
        rows=1837,
        checksum="6dbf9168c2e30743",
        outcome="return to dialysis or death after a kidney transplant",
    ),
    "prostate": Dataset(
        source="https://hbiostat.org/data/repo/Cprostate.html",
        rows=502,
        checksum="8b21229613ca616e",
        outcome="death with prostate cancer, of any cause",
        mends=Mends(missing={"fac_ekg": ""}),
        not_baseline={"num_sdate": ENTRY_DATE},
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
        outcome="loss of vision in one eye; deaths are censored",
        patient="id",
        copies=("fac_risk",),
    ),
    "LeukSurv": Dataset(
        source="https://rdrr.io/cran/spBayesSurv/man/LeukSurv.html",
        rows=1043,
        checksum="0a05caba26ee8202",
        outcome="death with leukaemia",
        # 121 white cell counts are 0, and no other is below 0.3.
        mends=Mends(missing={"num_wbc": 0}),
    ),
}
