# Every sound table of the catalogue (docs/datasets.md). Each model takes its schedule from the table's size.
# tables/held_out.md sets the first ten, on which the methods were developed, beside the others.
datasets: [
  TRACE, stagec, flchain, Aids2, Framingham, dataDIVAT2, prostate, zinc, retinopathy, LeukSurv,
  cancer, colon, d.oropha.rec, e1684, follic, GBSG2, hepatoCellular, Melanoma, nwtco, ova,
  phpl04K8a, prostateSurvival, rott2, veteran, actg, cost, Dialysis, divorce, grace, mgus, pbc,
  Pbc3, pharmacoSmoking, rdata, scania, smarto, support2, uis, UnempDur, Unemployment, vlbw, whas500, Z243,
]
methods: [
  baseline, noise, fgsm, pgd, sawar, sawar_tuned, ibp, separation,
  cox, cox_categories, cox_split, cox_clipped, additive, additive_clipped, additive_separation,
  boosting, rsf, kaplan_meier,
]
seeds: 3
eps: [0, 0.1, 0.5]
report: false
