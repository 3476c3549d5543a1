"""Tables of gene expression, with far more columns than patients. The preset `omics` runs them.

The steps for wide tables and `cox_split` were developed on their validation rows, so they are not held out.

They are SurvSet's tables with over 200 columns and at least 50 events, and `NSBCD`, which has 38 but shows
overfitted steps most plainly. `chop` is left out, since it shares patients with `DLBCL`: of the 62 in its
first cohort who were followed for over five years, 53 match a time and event there, against at most 29 when
the times are shifted. Among the tables with fewer events, `gse4335` has the patients of `NSBCD`, and `vdv`
and `nki70` share some with `DBCD`.

The sources filtered and imputed the genes over all rows, so 7% of `MCLcleaned`'s cells are their gene's mean.
Two arrays of `gse3143` are unusually alike, but differ in their patients' times and receptors, and both stay.
"""

from robustsurv.data.catalogue.entry import Dataset

_COLLECTION = "https://dmkd.cs.vt.edu/projects/survival/data"

OMICS = {
    "NSBCD": Dataset(
        source=_COLLECTION, rows=115, checksum="354442cb2590f6a1", outcome="death with breast cancer"
    ),
    "MCLcleaned": Dataset(
        source="https://rdrr.io/cran/AdapEnetClass/man/MCLcleaned.html",
        rows=92,
        checksum="10eb1aec9eea4737",
        outcome="death with mantle cell lymphoma",
        patient="ID",
    ),
    "DBCD": Dataset(
        source=_COLLECTION, rows=295, checksum="85c25ba3540f6ef0", outcome="death with breast cancer"
    ),
    "AML_Bull": Dataset(
        source=_COLLECTION,
        rows=116,
        checksum="91ff22bec0c4a106",
        outcome="death with acute myeloid leukaemia",
    ),
    "DLBCL": Dataset(
        source=_COLLECTION,
        rows=240,
        checksum="366114f877fef163",
        outcome="death with diffuse large B-cell lymphoma",
    ),
    "gse3143": Dataset(
        source="https://www.rdocumentation.org/packages/survJamda.data/versions/1.0.2/topics/gse3143",
        rows=158,
        checksum="1b4391e8b2119ac9",
        outcome="death with breast cancer",
        patient="TTBNO",
        copies=("fac_erlev",),
    ),
}
