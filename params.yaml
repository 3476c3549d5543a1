# The default benchmark. docs/parameters.md explains every key.
datasets: [TRACE, stagec, flchain, Aids2, Framingham, dataDIVAT2, prostate, zinc, retinopathy, LeukSurv]
methods: [
  baseline, noise, fgsm, pgd, sawar, sawar_tuned, ibp, mtl_ibp, separation,
  cox, cox_categories, cox_clipped, cox_split, additive, additive_clipped, additive_separation,
  boosting, rsf, dsm, kaplan_meier,
]
seeds: 5 # each has its own split
attacks: [fgsm, max_hazard, random, strongest, certified]
eps: [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
faults: [normal_noise, site_bias, decimal_slips, missing_values, miscoded_categories]
metrics: [concordance, ibs, nll]
device: cpu # or cuda
report: true # the figures and report.html

data:
  split: stratified
  shares: [0.6, 0.2, 0.2] # training, validation, test
  drop_leaks: true
  impute: null # each model's own
  scale: standard

# null leaves an option to the model, which takes its schedule from the table's size.
training:
  eps: 0.5
  robust_weight: null
  checkpoint: null
  epochs: null
  batch_size: null
  patience: null
  learning_rate: null
  rate_decay: null
  ramp_start: null
  ramp_length: null
  clip_validation: null
  zero_constant_columns: null

# As it stands, every number moves by eps standard deviations, and every category stays as recorded.
threat:
  tolerance: {}
  ranges: {}
  fixed: []
  category_changes: 0 # null is the SAWAR paper's ball

scoring:
  protocol: default
  rows: test
  exact_seconds: null # per row, to certify by MILP instead of CROWN

per_dataset: {} # e.g. {zinc: {training: {epochs: 100}}}
per_method: {} # e.g. {dsm_pgd: {model: dsm, defence: pgd}}

# What `make studies` runs, each with its options (docs/analysis.md).
studies:
  support: {}
  longitudinal: {}
  effects: {}
  coverage: {}
  counterfactuals: {}
  shift: {}
  phenotypes: {}
  benefit: {}
  tradeoff: {}
  looseness: {}
