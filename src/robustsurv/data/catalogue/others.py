"""Held-out tables of other diseases, and from outside medicine."""

from robustsurv.data.catalogue.entry import ENTRY_DATE, Dataset

OTHERS = {
    "acath": Dataset(
        source="https://hbiostat.org/data/repo/Cacath.html",
        rows=3504,
        checksum="e77e41ea1e20140c",
        outcome="coronary disease at catheterisation, by duration of symptoms",
    ),
    "actg": Dataset(
        source="https://search.r-project.org/CRAN/refmans/mlr3proba/html/actg.html",
        rows=1151,
        checksum="d6f628461df1bfa1",
        outcome="AIDS or death",
    ),
    "cost": Dataset(
        source="https://rdrr.io/cran/pec/man/cost.html",
        rows=518,
        checksum="a321e5e7fd022824",
        outcome="death after a stroke",
    ),
    "Dialysis": Dataset(
        source="https://rdrr.io/cran/RcmdrPlugin.survival/man/Dialysis.html",
        rows=6805,
        checksum="18de798abf943b33",
        outcome="death on dialysis",
        not_baseline={"num_begin": ENTRY_DATE},
    ),
    "divorce": Dataset(
        source="https://data.princeton.edu/wws509/datasets/#divorce",
        rows=3371,
        checksum="d05e5f7031381fc0",
        outcome="divorce",
    ),
    "grace": Dataset(
        source="https://search.r-project.org/CRAN/refmans/mlr3proba/html/grace.html",
        rows=1000,
        checksum="09212c634e8b11a1",
        outcome="death after an acute coronary syndrome",
        leaks={"num_los": "the length of stay, which is the time of half the deaths"},
        not_baseline={"fac_revasc": "a treatment after admission"},
    ),
    "hdfail": Dataset(
        source="https://www.rdocumentation.org/packages/frailtySurv/versions/1.3.7/topics/hdfail",
        rows=52422,
        checksum="f5f37c04da90d5fa",
        outcome="failure of a hard drive",
        not_baseline=dict.fromkeys(
            ["num_temp", "fac_rsc", "fac_rer", "fac_psc"], "read from the drive during follow-up"
        ),
    ),
    "mgus": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/mgus.html",
        rows=241,
        checksum="feac4c1762f50064",
        outcome="death with a monoclonal gammopathy",
        patient="id",
        not_baseline={
            **dict.fromkeys(["num_pctime", "fac_pcdx"], "a malignancy during follow-up"),
            "num_dxyr": ENTRY_DATE,
        },
    ),
    "pbc": Dataset(
        source="https://stat.ethz.ch/R-manual/R-devel/library/survival/html/pbc.html",
        rows=312,
        checksum="4655b1d11fb532f2",
        outcome="death with biliary cirrhosis; transplants are censored",
        patient="id",
    ),
    "Pbc3": Dataset(
        source="https://rdrr.io/cran/pec/man/Pbc3.html",
        rows=349,
        checksum="db0510f3c5a7c7e0",
        outcome="death with biliary cirrhosis; transplants are censored",
        patient="ptno",
    ),
    "pharmacoSmoking": Dataset(
        source="https://rdrr.io/cran/asaur/man/pharmacoSmoking.html",
        rows=125,
        checksum="dd3284b28a13d91f",
        outcome="return to smoking",
        patient="id",
    ),
    "rdata": Dataset(
        source="https://www.rdocumentation.org/packages/relsurv/versions/2.2-6/topics/rdata",
        rows=1040,
        checksum="f8acd11ccbe54863",
        outcome="death",
        not_baseline={"num_year": ENTRY_DATE},
    ),
    "scania": Dataset(
        source="https://www.rdocumentation.org/packages/eha/versions/2.9.0/topics/scania",
        rows=1931,
        checksum="5d1f4a29720c18e5",
        outcome="death after the age of 50",
        patient="id",
        not_baseline={"num_birthdate": "the date of birth, which caps the follow-up"},
    ),
    "smarto": Dataset(
        source="https://rdrr.io/cran/hdnom/man/smarto.html",
        rows=3873,
        checksum="19de9683e677749e",
        outcome="a cardiovascular event",
    ),
    "support2": Dataset(
        source="https://hbiostat.org/data/repo/Csupport2.html",
        rows=9105,
        checksum="2a7599916d7f04b8",
        outcome="death after a serious illness",
        leaks={"fac_sfdm2": "the outcome at two months"},
        not_baseline={
            **dict.fromkeys(["num_sps", "num_surv2m", "num_surv6m"], "a score fitted on this study's deaths"),
            "fac_dnr": "includes orders not to resuscitate given after entry",
        },
    ),
    "uis": Dataset(
        source="https://github.com/graemeleehickey/hosmer-lemeshow/blob/master/edition2/uis.txt",
        rows=628,
        checksum="6ceaaa2dec0251a3",
        outcome="return to drug use",
    ),
    "UnempDur": Dataset(
        source="https://rdrr.io/cran/Ecdat/man/UnempDur.html",
        rows=3241,
        checksum="dd8aef7c3bd411a2",
        outcome="a new job",
        not_baseline={"fac_ui": "a claim filed during the spell"},
    ),
    "Unemployment": Dataset(
        source="https://rdrr.io/cran/Ecdat/man/Unemployment.html",
        rows=452,
        checksum="ad05c89a2e6725b8",
        outcome="the end of a spell of unemployment",
        not_baseline={
            "fac_search": "defined by when the spell ended",
            "fac_pubemp": "use of an agency at any time in the spell",
        },
    ),
    "vlbw": Dataset(
        source="https://hbiostat.org/data/repo/Cvlbw.html",
        rows=617,
        checksum="035753d70e1a28a0",
        outcome="an infant's death in hospital; discharge is censored",
        not_baseline={
            **dict.fromkeys(
                ["fac_pvh", "fac_ivh", "fac_ipe", "fac_pneumo", "fac_pda", "fac_cld"],
                "a complication during the stay",
            ),
            "fac_vent": "a treatment after admission",
            **dict.fromkeys(["num_lowph", "num_pltct"], "measured during the stay"),
        },
    ),
    "whas500": Dataset(
        source="https://rdrr.io/cran/smoothHR/man/whas500.html",
        rows=461,
        checksum="9600be60a97b9810",
        outcome="death after discharge with a myocardial infarction",
        not_baseline={
            "num_los": "the length of stay, which is part of the follow-up",
            **dict.fromkeys(["fac_afb", "fac_sho", "fac_chf", "fac_av3"], "a complication during the stay"),
            **dict.fromkeys(["fac_year", "num_week"], ENTRY_DATE),
        },
    ),
    "Z243": Dataset(
        source="https://www.rdocumentation.org/packages/RobustAFT/versions/1.4-5/topics/Z243",
        rows=100,
        checksum="d65f25892c53212b",
        outcome="the end of a hospital stay; none is censored",
        leaks={"num_CouTot": "the total cost of the stay"},
    ),
}
