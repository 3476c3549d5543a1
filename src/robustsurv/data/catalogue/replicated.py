"""Tables in which some columns were read twice. They hold only the patients who have both readings."""

from dataclasses import dataclass

from robustsurv.data.catalogue.entry import Dataset

_R_MANUAL = "https://stat.ethz.ch/R-manual/R-devel/library/survival/html"


@dataclass(frozen=True, kw_only=True)
class Replicated(Dataset):
    """`data/replicated_tables.py` makes it. Its checksum covers both readings.

    Attributes:
        once, twice: The features that have one reading, and those that have two.
        second: What the second reading is.
    """

    once: tuple[str, ...]
    twice: tuple[str, ...]
    second: str


REPLICATED = {
    "pbcseq_twice": Replicated(
        source=f"{_R_MANUAL}/pbcseq.html",
        rows=251,
        checksum="d3fd115e43dc8e46",
        outcome="death with biliary cirrhosis; transplants are censored",
        patient="id",
        once=("num_age", "fac_sex"),
        twice=(
            "num_bili",
            "num_albumin",
            "num_protime",
            "fac_edema",
            "fac_ascites",
            "fac_hepato",
            "fac_spiders",
        ),
        second="the next visit, within 250 days",
    ),
    "nwtco_twice": Replicated(
        source=f"{_R_MANUAL}/nwtco.html",
        rows=4028,
        checksum="f515425a604efc28",
        outcome="relapse of Wilms' tumour",
        patient="seqno",
        once=("num_age", "fac_stage", "fac_study"),
        twice=("fac_histol",),
        second="the local hospital's reading of the histology, in place of the central laboratory's",
    ),
    "aids_twice": Replicated(
        source="https://www.rdocumentation.org/packages/JM/versions/1.5-1/topics/aids",
        rows=368,
        checksum="572e96d3444c30b0",
        outcome="death with HIV",
        patient="patient",
        once=("fac_drug", "fac_gender", "fac_prevOI", "fac_AZT"),
        twice=("num_CD4",),
        second="the visit after two months",
    ),
    "csl_twice": Replicated(
        source="https://rdrr.io/cran/timereg/man/csl.html",
        rows=376,
        checksum="1fd8a8612973b126",
        outcome="death with liver cirrhosis",
        patient="id",
        once=("num_age", "fac_sex", "fac_treat"),
        twice=("num_prot",),
        second="the next visit, within half a year",
    ),
    "nafld_twice": Replicated(
        source=f"{_R_MANUAL}/nafld.html",
        rows=2292,
        checksum="403e5bd9ec1a1e58",
        outcome="death, with fatty liver disease or as a matched control",
        patient="id",
        once=("num_age", "fac_male", "num_bmi"),
        twice=("num_hdl", "num_chol"),
        second="the next test of cholesterol, within half a year",
    ),
}
