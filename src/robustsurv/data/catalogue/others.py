"""Held-out tables of other diseases, and from outside medicine."""

from robustsurv.data.catalogue.entry import ENTRY_DATE, Dataset, Mends, missing_level

OTHERS = {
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
        mends=missing_level("fac_stage"),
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
        outcome="death between the ages of 50 and 80",
        patient="id",
        not_baseline={"num_birthdate": "the date of birth, which tells the date of entry"},
    ),
    "smarto": Dataset(
        source="https://rdrr.io/cran/hdnom/man/smarto.html",
        rows=3873,
        checksum="19de9683e677749e",
        outcome="stroke, myocardial infarction or cardiovascular death",
        mends=missing_level("fac_diabetes", "fac_stenosis", "fac_albumin", "fac_smoking", "fac_alcohol"),
    ),
    "support2": Dataset(
        source="https://hbiostat.org/data/repo/Csupport2.html",
        rows=9105,
        checksum="2a7599916d7f04b8",
        outcome="death after a serious illness, in patients who were alive and measured on day 3",
        leaks={"fac_sfdm2": "the outcome at two months"},
        not_baseline={
            **dict.fromkeys(["num_sps", "num_surv2m", "num_surv6m"], "a score fitted on this study's deaths"),
            "fac_dnr": "includes orders not to resuscitate given after entry",
        },
        mends=missing_level("fac_race", "fac_income"),
        copies=("fac_num_co",),
    ),
    "uis": Dataset(
        source="https://github.com/graemeleehickey/hosmer-lemeshow/blob/master/edition2/uis.txt",
        rows=628,
        checksum="6ceaaa2dec0251a3",
        outcome="return to drug use, or loss to follow-up",
        mends=missing_level("fac_heroic", "fac_ivhx", "fac_race"),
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
        rows=616,
        checksum="035753d70e1a28a0",
        outcome="an infant's death in hospital after the first day; discharge is censored",
        mends=Mends(
            missing=dict.fromkeys(
                ["fac_race", "fac_inout", "fac_delivery", "fac_sex", "fac_magsulf", "fac_meth", "fac_toc"],
                "missing",
            ),
            impossible=(547,),  # a stay of ten years, which ends nine years after every other
        ),
        not_baseline={
            "num_birth": ENTRY_DATE,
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
        outcome="death after a myocardial infarction, counted from discharge",
        # SurvSet keeps only the patients who left hospital alive, but counts their time from admission.
        mends=Mends(entry="num_los"),
        not_baseline=dict.fromkeys(["fac_year", "num_week"], ENTRY_DATE),
    ),
    "Z243": Dataset(
        source="https://www.rdocumentation.org/packages/RobustAFT/versions/1.4-5/topics/Z243",
        rows=100,
        checksum="d65f25892c53212b",
        outcome="the end of a hospital stay; none is censored",
        leaks={"num_CouTot": "the total cost of the stay"},
        copies=("fac_BBD", "fac_Charls"),
    ),
}
