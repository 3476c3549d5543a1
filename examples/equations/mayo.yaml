# Death in primary biliary cholangitis. It has no baseline here, so it gives the score R and its band.
# The names are those of survival::pbc. age: years. bili: bilirubin in mg/dL. albumin: g/dL.
# protime: prothrombin time in seconds. edema: 0 none, 0.5 untreated or resolved, 1 despite diuretics.
name: Mayo risk score
outcome: death
source: The score of Dickson et al. (Hepatology, 1989), with the coefficients as open-source calculators quote them.
risk: 0.871 * log(bili) - 2.53 * log(albumin) + 0.039 * age + 2.38 * log(protime) + 0.859 * edema
levels: {edema: [0, 0.5, 1]}
# Far wider than any patient's values. They catch age in days, albumin in g/L, and the INR.
ranges: {age: [0, 120], albumin: [0.5, 8], protime: [6, 100]}
