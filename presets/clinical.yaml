# Errors that could happen in a clinic: only measurements move, in their own units, and categories stay valid.
# eps multiplies the tolerances. They are model-labelled guesses at plausible errors, not measured ones.
eps: [0, 0.25, 0.5, 1, 2]
attacks: [fgsm, strongest, certified]
faults: []
training: {eps: 1}
per_dataset:
  TRACE:
    threat:
      tolerance: {num_age: 1, num_wmi: 0.2}
      ranges: {num_wmi: [0, null]}
  stagec:
    # Diploid and tetraploid tumours are those with g2 below and above 13%.
    data: {drop: [fac_ploidy]}
    threat:
      tolerance: {num_age: 1, num_g2: 10%, num_gleason: 1}
      ranges: {num_g2: [0, 100]}
  flchain:
    # flc_grp is the decile of kappa plus lambda, so it could not stay while they move.
    data: {drop: [num_flc_grp]}
    threat:
      tolerance: {num_age: 1, num_kappa: 15%, num_lambda: 15%, num_creatinine: 10%}
  Aids2:
    threat:
      tolerance: {num_age: 1}
      ranges: {num_age: [0, null]}
  Framingham:
    threat:
      tolerance: {num_age: 1, num_sbp: 10, num_dbp: 5, num_scl: 10%, num_bmi: 1}
  dataDIVAT2:
    threat:
      tolerance: {num_age: 1}
  prostate:
    threat:
      # Blood pressures are in cm of mercury. One of the two graded findings may be misread.
      tolerance: {num_age: 1, num_wt: 3%, num_sbp: 1, num_dbp: 0.5, num_hg: 0.5, num_sz: 20%, num_ap: 15%}
      category_changes: 1
      fixed: [fac_stage, fac_rx, fac_hx, fac_bm]
  zinc:
    # Both are derived from the age.
    data: {drop: [num_stdagepill, fac_agestr]}
    threat:
      tolerance: {num_agepill: 1}
  retinopathy:
    # Juvenile or adult diabetes is a band of the age at diagnosis.
    data: {drop: [fac_type]}
    threat:
      tolerance: {num_age: 1, num_risk: 1}
  LeukSurv:
    threat:
      tolerance: {num_age: 1, num_wbc: 10%}
