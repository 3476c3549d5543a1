# Each fault of the records, from a quarter of its size in the default run to four times that size.
# It reuses the default run's models and sweeps.
methods: [
  baseline, sawar, sawar_tuned, separation,
  cox, cox_clipped, additive, additive_clipped, additive_separation, boosting, rsf, kaplan_meier,
]
fault_multiples: [0.25, 0.5, 1, 2, 4]
