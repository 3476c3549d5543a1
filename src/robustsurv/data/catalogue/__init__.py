"""The benchmark's datasets. A dataset is one entry here; a job's key covers only its own entry.

docs/datasets.md has the rule that selects them. The outcomes and the reasons are model-labelled.
"""

from robustsurv.data.catalogue.cancers import CANCERS
from robustsurv.data.catalogue.development import DEVELOPMENT
from robustsurv.data.catalogue.others import OTHERS

DATASETS = DEVELOPMENT | CANCERS | OTHERS

# Tables that the rule would select, each with the entry whose patients it shares.
REPEATS = {
    "diabetes": "retinopathy",
    "rhc": "support2",
    "dataDIVAT2": "dataDIVAT1",
    "dataDIVAT3": "dataDIVAT1",
}
