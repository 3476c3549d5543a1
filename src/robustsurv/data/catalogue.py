"""The benchmark's datasets. A dataset is one entry here; a job's key covers only its own entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A static table of SurvSet, whose `pid` column names the patient.

    Attributes:
        source: Where the data are described and their authors credited.
        rows: For scaling a job's resources without reading the table.
        checksum: Of the table's content; see `survset.table_checksum`.
        events: The codes of the `event` column that count as the event.
        leaks: Columns that give the outcome away, each with the reason.
    """

    source: str
    rows: int
    checksum: str
    events: tuple[int, ...] = (1,)
    leaks: Mapping[str, str] = field(default_factory=dict)


_R_MANUAL = "https://stat.ethz.ch/R-manual/R-devel/library"

DATASETS = {
    "TRACE": Dataset(
        source="https://rdrr.io/cran/timereg/man/TRACE.html", rows=1878, checksum="5f507854b85e513a"
    ),
    "stagec": Dataset(
        source="https://rdrr.io/cran/rpart/man/stagec.html", rows=146, checksum="6d6c8e01398957d2"
    ),
    "flchain": Dataset(
        source=f"{_R_MANUAL}/survival/html/flchain.html",
        rows=7874,
        checksum="77fd958fd7e0a3bc",
        leaks={"fac_chapter": "the cause of death"},
    ),
    "Aids2": Dataset(source=f"{_R_MANUAL}/MASS/html/Aids2.html", rows=2839, checksum="6cdccb76a7358a6a"),
    "Framingham": Dataset(
        source="https://math.montana.edu/shancock/courses/stat439/R/Week4-GLMIntro-Framingham.html",
        rows=4699,
        checksum="e73800f7ea69215a",
    ),
    "dataDIVAT1": Dataset(
        source="https://rdrr.io/cran/RISCA/man/dataDIVAT1.html", rows=5943, checksum="ad22341eb453b414"
    ),
    "prostate": Dataset(
        source="https://hbiostat.org/data/repo/Cprostate.html", rows=502, checksum="8b21229613ca616e"
    ),
    "zinc": Dataset(
        source="https://rdrr.io/cran/NestedCohort/man/zinc.html",
        rows=431,
        checksum="125dea7a8da8f1f9",
        leaks={"fac_zincset": "marks a subsample that was drawn by outcome"},
    ),
    "retinopathy": Dataset(
        source=f"{_R_MANUAL}/survival/html/retinopathy.html", rows=394, checksum="e26409f73301e488"
    ),
    "LeukSurv": Dataset(
        source="https://rdrr.io/cran/spBayesSurv/man/LeukSurv.html", rows=1043, checksum="0a05caba26ee8202"
    ),
}
