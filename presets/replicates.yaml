# Real second readings in place of the first (docs/faults.md).
datasets: [pbcseq_twice, nwtco_twice, aids_twice, csl_twice, nafld_twice]
methods: [
  baseline, sawar, sawar_tuned, separation,
  cox, cox_clipped, additive, additive_clipped, additive_separation, boosting, rsf, kaplan_meier,
]
eps: [0, 0.1, 0.5]
attacks: [certified]
faults: [second_reading]
metrics: [concordance, ibs]
