# Tables of gene expression, with 549 to 7,399 numbers for 115 to 295 patients (docs/datasets.md).
datasets: [NSBCD, DBCD, AML_Bull, DLBCL]
methods: [sawar_tuned, cox, cox_split, additive, additive_separation, kaplan_meier]
seeds: 3
eps: [0, 0.1, 0.5]
attacks: [certified] # strongest takes two minutes for one network on DBCD
faults: []
report: false
