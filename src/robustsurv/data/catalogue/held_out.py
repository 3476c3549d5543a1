"""The tables on which nothing here was developed: of cancers, of other fields, and those with a fault."""

from robustsurv.data.catalogue.entry import ENTRY_DATE, Dataset, Mends, missing_level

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


# Other diseases, and tables from outside medicine.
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


# The rule would select these, but their fault cannot be mended from what SurvSet holds.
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
