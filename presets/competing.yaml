# Tables in which another cause competes with the event (docs/competing.md). Each method is fitted once for
# each cause, and scored on the event's cumulative incidence.
datasets: [
  mgus2, pbc_competing, Melanoma_competing, follic_competing, prostateSurvival_competing, flchain_competing,
]
methods: [aalen_johansen, cox, cox_categories, additive, additive_separation, dsm, baseline, sawar, sawar_tuned]
attacks: [random, strongest, certified]
eps: [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5]
metrics: [concordance, ibs]
