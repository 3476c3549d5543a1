"""Held-out tables of cancer patients."""

from robustsurv.data.catalogue.entry import ENTRY_DATE, Dataset

CANCERS = {
    "cancer": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/lung.html",
        rows=228,
        checksum="23d4a629b4f2fdec",
        outcome="death with lung cancer",
    ),
    "colon": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/colon.html",
        rows=929,
        checksum="0fc1f3b78832693d",
        outcome="death with colon cancer",
        patient="id",
    ),
    "d.oropha.rec": Dataset(
        source="https://rdrr.io/cran/invGauss/man/d.oropha.rec.html",
        rows=192,
        checksum="3bce89644b1de973",
        outcome="death with oropharyngeal cancer",
    ),
    "dataOvarian1": Dataset(
        source="https://rdrr.io/cran/joint.Cox/man/dataOvarian1.html",
        rows=912,
        checksum="a5568549c4d65de8",
        outcome="recurrence of ovarian cancer",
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
        not_baseline={"fac_study": "the earlier or later trial, which caps the follow-up"},
    ),
    "ova": Dataset(
        source="https://rdrr.io/cran/CoxRidge/man/ova.html",
        rows=358,
        checksum="a03ba9df78cf2b1b",
        outcome="death with ovarian cancer",
        patient="x",
    ),
    "phpl04K8a": Dataset(
        source="https://www.openml.org/d/1245", rows=442, checksum="90c5c8712f9a8b3f", outcome="death"
    ),
    "prostateSurvival": Dataset(
        source="https://rdrr.io/cran/asaur/man/prostateSurvival.html",
        rows=14294,
        checksum="df605504c0e2840b",
        outcome="death from prostate cancer; other deaths are censored",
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
