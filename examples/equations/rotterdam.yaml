# Recurrence or death within five years of surgery for breast cancer.
# size: the tumour's, in mm. nodes: the number of positive lymph nodes. grade: 1, 2 or 3.
name: Rotterdam model
outcome: recurrence or death
source: >-
  The model of McLernon et al. (Annals of Internal Medicine, 2023). These coefficients and the baseline
  are a refit on survival::rotterdam, which gives the paper's figures on survival::gbsg.
time_unit: years
let:
  n: min(nodes, 19)
  bend: (n ** 3 - max(n - 1, 0) ** 3 * 9 / 8 + max(n - 9, 0) ** 3 / 8) / 81
risk: >-
  0.341842 * (20 < size <= 50) + 0.573555 * (size > 50) + 0.36171 * (grade == 3)
  + 0.303965 * n - 0.811167 * bend
baseline_survival: {5: 0.80385}
levels: {grade: [1, 2, 3]}
