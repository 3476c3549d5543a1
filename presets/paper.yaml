# The SAWAR paper's protocol on its published split, faults included (docs/findings.md).
datasets: [TRACE, stagec, flchain, Aids2, Framingham, dataDIVAT1, prostate, zinc, retinopathy, LeukSurv]
methods: [baseline, noise, fgsm, pgd, sawar]
attacks: [fgsm, max_hazard]
faults: []
metrics: [concordance, ibs, nll]
data: {split: published, drop_leaks: false, scale: standard}
threat: {category_changes: null}
scoring: {protocol: published}
training:
  eps: 0.5
  robust_weight: 0.1
  checkpoint: published
  epochs: 400
  batch_size: 128
  learning_rate: 0.001
  rate_decay: 0.01
  ramp_start: 100
  ramp_length: 30
  clip_validation: false
  zero_constant_columns: false
  time_unit: 1
per_method:
  sawar: {defence: sawar_chord} # the likelihood bound that the authors' code takes
per_dataset:
  Framingham: {data: {time_divisor: 365}}
  dataDIVAT1: {data: {time_divisor: 365}}
  flchain: {data: {time_divisor: 365}}
  LeukSurv: {data: {time_divisor: 365}, training: {epochs: 250}}
  Aids2: {data: {time_divisor: 365}, training: {epochs: 60, ramp_start: 20, ramp_length: 15}}
  prostate: {training: {batch_size: 16}}
  zinc: {data: {time_divisor: 365}, training: {epochs: 200, batch_size: 32, ramp_start: 30}}
  retinopathy: {training: {epochs: 200, batch_size: 32, ramp_start: 30}}
  stagec: {training: {epochs: 150, batch_size: 16, ramp_start: 30}}
