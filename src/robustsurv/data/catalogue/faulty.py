"""Tables that the rule would select, but whose fault cannot be mended from what SurvSet holds."""

from robustsurv.data.catalogue.entry import Dataset

FAULTY = {
    "dataDIVAT1": Dataset(
        source="https://rdrr.io/cran/RISCA/man/dataDIVAT1.html",
        rows=5943,
        checksum="ad22341eb453b414",
        outcome="kidney graft failure or death",
        fault="1,563 of its 5,943 times are wrong",
        replacement="dataDIVAT2",
    ),
    "acath": Dataset(
        source="https://hbiostat.org/data/repo/Cacath.html",
        rows=3504,
        checksum="e77e41ea1e20140c",
        outcome="coronary disease at catheterisation",
        fault="nobody was followed up, and its time is the duration of symptoms before an angiogram",
    ),
    "dataOvarian1": Dataset(
        source="https://rdrr.io/cran/joint.Cox/man/dataOvarian1.html",
        rows=912,
        checksum="a5568549c4d65de8",
        outcome="recurrence of ovarian cancer",
        fault="its genes appear to be chosen by the outcomes of all rows, test rows included",
    ),
    "hdfail": Dataset(
        source="https://www.rdocumentation.org/packages/frailtySurv/versions/1.3.7/topics/hdfail",
        rows=52422,
        checksum="f5f37c04da90d5fa",
        outcome="failure of a hard drive",
        fault="its times reach 31 years in a study of two, so they count time before a drive was observed",
    ),
}
