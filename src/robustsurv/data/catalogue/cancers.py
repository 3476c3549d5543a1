"""Held-out tables of cancer patients."""

from robustsurv.data.catalogue.entry import ENTRY_DATE, Dataset, missing_level

CANCERS = {
    "cancer": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/lung.html",
        rows=228,
        checksum="23d4a629b4f2fdec",
        outcome="death with lung cancer",
        mends=missing_level("fac_inst", "fac_ph_ecog"),
    ),
    "colon": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/colon.html",
        rows=929,
        checksum="0fc1f3b78832693d",
        outcome="death with colon cancer",
        patient="id",
        mends=missing_level("fac_differ"),
    ),
    "d.oropha.rec": Dataset(
        source="https://rdrr.io/cran/invGauss/man/d.oropha.rec.html",
        rows=192,
        checksum="3bce89644b1de973",
        outcome="death with oropharyngeal cancer",
        copies=("fac_cond", "fac_tstage", "fac_nstage"),
    ),
    "e1684": Dataset(
        source="https://www.rdocumentation.org/packages/smcure/versions/2.0/topics/e1684",
        rows=284,
        checksum="3ffd18ba0565f9a1",
        outcome="relapse of melanoma",
    ),
    "follic": Dataset(
        source="https://rdrr.io/cran/randomForestSRC/man/follic.html",
        rows=541,
        checksum="53e5cbc54551b6f8",
        outcome="relapse of lymphoma (1) or death (2)",
        events=(1, 2),
    ),
    "GBSG2": Dataset(
        source="https://rdrr.io/cran/pec/man/GBSG2.html",
        rows=686,
        checksum="faa32bc98690986e",
        outcome="recurrence of breast cancer or death",
    ),
    "hepatoCellular": Dataset(
        source="https://rdrr.io/cran/asaur/man/hepatoCellular.html",
        rows=227,
        checksum="444aa4a844cfba62",
        outcome="death with liver cancer",
    ),
    "Melanoma": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/MASS/html/Melanoma.html",
        rows=205,
        checksum="d0a1325a8301a818",
        outcome="death from melanoma; other deaths are censored",
        not_baseline={"num_year": ENTRY_DATE},
    ),
    "nwtco": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/nwtco.html",
        rows=4028,
        checksum="3d3e364f63656e26",
        outcome="relapse of Wilms' tumour",
        patient="seqno",
        not_baseline={
            "fac_study": "the earlier or later trial, which tells the date of entry",
            "fac_in_subcohort": "marks a subsample that was drawn afterwards",
        },
        copies=("fac_stage",),
    ),
    "ova": Dataset(
        source="https://rdrr.io/cran/CoxRidge/man/ova.html",
        rows=358,
        checksum="a03ba9df78cf2b1b",
        outcome="death with ovarian cancer",
        patient="x",
        copies=("fac_karn", "fac_diam"),
    ),
    "phpl04K8a": Dataset(
        source="https://www.openml.org/d/1245", rows=442, checksum="90c5c8712f9a8b3f", outcome="death"
    ),
    "prostateSurvival": Dataset(
        source="https://rdrr.io/cran/asaur/man/prostateSurvival.html",
        rows=14294,
        checksum="df605504c0e2840b",
        outcome="death from prostate cancer, simulated from published curves; other deaths are censored",
    ),
    "rott2": Dataset(
        source="https://rdrr.io/cran/AF/man/rott2.html",
        rows=2982,
        checksum="a6572cd8f449fe80",
        outcome="death with breast cancer",
        patient="pid",
        not_baseline=dict.fromkeys(["num_year", "fac_recent"], ENTRY_DATE),
    ),
    "veteran": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/veteran.html",
        rows=137,
        checksum="8fe1196ff71328ec",
        outcome="death with lung cancer",
    ),
}
