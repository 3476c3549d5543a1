# Two small datasets and every method: a check that everything runs, not a result.
datasets: [stagec, retinopathy]
methods: [
  baseline, noise, fgsm, pgd, sawar, sawar_chord, ibp, mtl_ibp, separation, cox, cox_categories,
  cox_split, additive, additive_separation, boosting, dsm, kaplan_meier, deep_cox, dcm, rsf, weibull, cox_clipped,
]
seeds: 2
