# Tables of gene expression, with 549 to 8,660 numbers for 92 to 295 patients (docs/datasets.md).
datasets: [NSBCD, MCLcleaned, DBCD, AML_Bull, DLBCL, gse3143]
methods: [sawar_tuned, cox, cox_split, additive, additive_separation, kaplan_meier]
seeds: 3
eps: [0, 0.1, 0.5]
attacks: [certified] # strongest takes two minutes for one network on DBCD
faults: []
report: false
