# Equal tuning: each method gets four trials, its default first, and keeps the best on validation rows.
# cox_split has no option, and tunes itself within the training rows.
methods: [
  baseline, noise, fgsm, pgd, sawar, ibp, mtl_ibp, separation,
  cox, cox_categories, cox_split, additive, additive_separation, boosting, rsf, dsm, kaplan_meier,
]
seeds: 3
eps: [0, 0.1, 0.5]
attacks: [strongest, certified]
faults: []
report: false
# The leaderboard's score: certified concordance, averaged from eps 0 to 0.5 by the trapezoid rule.
select:
  - {metric: concordance, weight: 0.1}
  - {attack: certified, eps: 0.1, metric: concordance, weight: 0.5}
  - {attack: certified, eps: 0.5, metric: concordance, weight: 0.4}
per_method:
  baseline: {grid: [{}, {weight_decay: [3, 10, 30]}]}
  # Every defence tries the same entries. Weight decay narrows a network's bounds, and without it the
  # defences that train on attacks could not compete for a certificate.
  noise: &defence
    grid:
      - {}
      - {robust_weight: [0.9], weight_decay: [0, 10]}
      - {robust_weight: [0.5], weight_decay: [30]}
  fgsm: *defence
  pgd: *defence
  sawar: *defence
  ibp: *defence
  mtl_ibp: *defence
  separation: *defence
  cox: &cox {grid: [{}, {alpha: [30, 300, 3000]}]}
  cox_categories: *cox
  additive: {grid: [{}, {shrinkage: [0.1, 10, 100]}]}
  additive_separation: {grid: [{}, {robust_weight: [0.1, 0.35, 0.6]}]}
  boosting: {grid: [{}, {max_depth: [1, 2], random_thresholds: [true]}, {max_depth: [1], n_estimators: [20]}]}
  rsf: {grid: [{}, {max_depth: [4, 2, 1]}]}
  dsm: {grid: [{}, {weight_decay: [10]}, {hidden: [[20]], weight_decay: [3, 10]}]}
