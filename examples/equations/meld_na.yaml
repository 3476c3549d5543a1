# MELD-Na, by which livers were allocated in the United States from January 2016. It is not the later MELD 3.0.
# It has no baseline, so it gives points and their band. It is for patients of 12 years or more.
# creatinine and bili (bilirubin): mg/dL. inr: the international normalised ratio. sodium: mmol/L.
# dialysis: 1 after two dialyses, or 24 hours of continuous haemodialysis, in the past week; otherwise 0.
name: MELD-Na
outcome: death
source: >-
  OPTN policy 9.1.D of January 2016, as the MIMIC Code Repository quotes it (MIT-LCP/mimic-code, meld.sql).
let:
  cr: (dialysis == 1) * 4 + (dialysis == 0) * min(max(creatinine, 1), 4)
  raw: 0.957 * log(cr) + 0.378 * log(max(bili, 1)) + 1.120 * log(max(inr, 1)) + 0.643
  m: min(round(10 * raw), 40)
  na: min(max(sodium, 125), 137)
# That text does not round this last line. Many calculators do: to follow them, put round( ) around it.
risk: m + (m > 11) * (1.32 * (137 - na) - 0.033 * m * (137 - na))
levels: {dialysis: [0, 1]}
# Not the policy's, and wider than patients' values. They catch creatinine in µmol/L, and high bilirubins in it.
ranges: {creatinine: [0.05, 30], bili: [0, 90], inr: [0.5, 25], sodium: [90, 200]}
