# Every kind of model, and two more defended ones.
methods: [baseline, weibull, cox, additive, deep_cox, dsm, dcm, rsf, boosting, kaplan_meier, deep_cox_separation, dsm_pgd]
eps: [0, 0.05, 0.1, 0.2, 0.5]
per_method:
  deep_cox_separation: {model: deep_cox, defence: separation}
  dsm_pgd: {model: dsm, defence: pgd}
