# Dialysis or a kidney transplant within two and five years, in kidney disease of the stages 3 to 5 (eGFR below 60).
# age: years. egfr: mL/min/1.73 m². acr: the urine's ratio of albumin to creatinine in mg/g (mg/mmol times 8.84).
name: Kidney Failure Risk Equation
outcome: kidney failure
source: >-
  The four-variable equation of Tangri et al. (JAMA, 2011 and 2016), with the coefficients and the regions'
  baselines as the Python package kfre gives them (lshpaner/kfre).
time_unit: years
risk: >-
  -0.2201 * (age / 10 - 7.036) + 0.2467 * ((sex == "male") - 0.5642)
  - 0.5567 * (egfr / 5 - 7.222) + 0.4510 * (log(acr) - 5.137)
baseline_survival:
  region:
    north_america: {2: 0.9750, 5: 0.9240}
    other: {2: 0.9832, 5: 0.9365}
levels: {sex: [female, male]}
# Not the papers', and wider than patients' values. No range can tell an ACR in mg/mmol from one in mg/g.
ranges: {age: [18, 110], egfr: [1, 200], acr: [0.1, 30000]}
