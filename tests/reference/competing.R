# Writes competing.json: R's figures for progression in survival::mgus2. Run it in this folder.
library(survival)
library(prodlim)

d <- mgus2[!is.na(mgus2$mspike), ]
d$status <- ifelse(d$pstat == 1, 1, 2 * d$death)
# Any fixed prediction serves. This one is too extreme, and has ties.
d$risk <- 1 - exp(-exp(-2.2 + 0.9 * d$mspike - 0.025 * d$age))
at <- 120.5

# stype 1 is Aalen and Johansen's product, and 2 the exponential of the hazards.
figures <- function(d, stype) {
  scores <- riskRegression::Score(
    list(own = matrix(d$risk)), Hist(time, status) ~ 1, data = d, times = at, cause = 1, summary = "ipa"
  )
  auc <- scores$AUC$score
  brier <- scores$Brier$score[scores$Brier$score$model == "own"]
  d$state <- factor(d$status)
  fit <- do.call(survfit, list(Surv(time, state) ~ 1, data = d))
  observed <- summary(fit, times = at)
  d$value <- pseudo(fit, times = at)[, 2]
  d$score <- log(-log(1 - d$risk))
  slope <- geepack::geese(
    value ~ score, data = d, id = id, family = gaussian, mean.link = "cloglog", scale.fix = TRUE,
    b = c(0, 1), control = geepack::geese.control(epsilon = 1e-10, maxit = 200)
  )
  treated <- summary(survfit(Surv(time, state) ~ 1, data = d[d$risk >= 0.08, ]), times = at)$pstate[2]
  cox <- coxph(Surv(time, state) ~ age + mspike, data = d, id = id, ties = "breslow")
  curves <- summary(survfit(cox, newdata = d[1:4, ], stype = stype), times = c(12, at, 240))
  d$never <- ifelse(d$status == 2, 1e6, d$time)
  list(
    observed = observed$pstate[2], observed_error = observed$std.err[2],
    auc = auc$AUC, auc_error = auc$se, brier = brier$Brier, brier_error = brier$se, scaled_brier = brier$IPA,
    concordance = concordance(Surv(never, status == 1) ~ risk, d, reverse = TRUE)$concordance,
    weighted_concordance = pec::cindex(
      list(own = matrix(d$risk)), Hist(time, status) ~ 1, data = d, eval.times = at, cause = 1,
      cens.model = "marginal", verbose = FALSE
    )$AppCindex$own,
    slope = unname(slope$beta[2]), slope_error = sqrt(slope$vbeta[2, 2]),
    net_benefit = mean(d$risk >= 0.08) * (treated - (1 - treated) * 0.08 / 0.92),
    cox_incidence = t(curves$pstate[, , 2])
  )
}

found <- list(
  tied = figures(transform(d, time = ptime), stype = 1),
  untied = figures(transform(d, time = ptime + id / 1e4), stype = 2)
)
jsonlite::write_json(found, "competing.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
