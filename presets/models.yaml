# Every kind of model, and some defended ones.
methods: [
  baseline, weibull, cox, additive, deep_cox, dsm, dcm, logistic_hazard, deephit, residual, rsf, boosting, kaplan_meier,
  deep_cox_separation, dsm_pgd, deep_cox_sawar, residual_sawar, logistic_hazard_sawar, deephit_sawar,
]
eps: [0, 0.05, 0.1, 0.2, 0.5]
per_method:
  residual: {model: "robustsurv.models.residual:Residual"}
  deep_cox_separation: {model: deep_cox, defence: separation}
  dsm_pgd: {model: dsm, defence: pgd}
  deep_cox_sawar: {model: deep_cox, defence: sawar}
  residual_sawar: {model: "robustsurv.models.residual:Residual", defence: sawar}
  logistic_hazard_sawar: {model: logistic_hazard, defence: sawar}
  deephit_sawar: {model: deephit, defence: sawar}
