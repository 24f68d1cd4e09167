# Writes mgcv's answers for curves.csv beside this script, so that the tests need no R. From the repository's root:
#   Rscript tests/reference/make_curves.R
suppressPackageStartupMessages({ library(mgcv); library(jsonlite) })
set.seed(1)
n <- 400
rows <- data.frame(x = round(runif(n, -0.2, 3.2), 3), g = sample(0:2, n, TRUE), shop = sample(0:29, n, TRUE), w = sample(1:4, n, TRUE))
eta <- sin(2 * rows$x) + 0.4 * (rows$g - 1) * (rows$x - 1.5) + rnorm(30, 0, 0.5)[rows$shop + 1]
rows$linear <- round(eta + rnorm(n, 0, 0.7 / sqrt(rows$w)), 4)
rows$logistic <- rbinom(n, 1, plogis(eta))
rows$poisson <- rpois(n, exp(eta))
rows$mean <- round(rows$poisson * rgamma(n, 4, 4), 4)
write.csv(rows, "tests/reference/curves.csv", row.names = FALSE)

hats <- function(knots) sapply(seq_along(knots), function(k) approx(knots, seq_along(knots) == k, rows$x, rule = 2)$y)
dummies <- function(codes) outer(codes, sort(unique(codes)), "==") * 1
knots <- c(0, 0.3, 0.5, 1, 1.4, 2, 2.2, 2.7, 3)
# The first knot is the intercept's, so the penalty on the steps has full rank.
curve <- hats(knots)[, -1]
steps <- crossprod(diff(diag(9))[, -1])
pair <- tensor.prod.model.matrix(list(hats(c(0, 1.5, 3)), dummies(rows$g)))
shop <- dummies(rows$shop)

answer <- function(target, family, weights, sp) {
  penalties <- list(curve = list(steps, sp = sp[1]), pair = list(diag(9), sp = sp[2]), shop = list(diag(30), sp = sp[3]))
  fit <- gam(rows[[target]] ~ curve + pair + shop, family = family, weights = weights, paraPen = penalties, method = "REML",
             control = gam.control(epsilon = 1e-13))
  predicted <- predict(fit, se.fit = TRUE)
  list(beta = unname(coef(fit)), errors = unname(predicted$se.fit[1:20]) / sqrt(fit$sig2), freedom = sum(fit$edf), sp = unname(fit$sp))
}
fixed <- c(3, 7, 2)
answers <- list(
  linear = answer("linear", gaussian(), rows$w, fixed),
  logistic = answer("logistic", binomial(), NULL, fixed),
  poisson = answer("poisson", poisson(), NULL, fixed),
  mean = answer("mean", Tweedie(1.5, "log"), NULL, fixed),
  chosen = answer("linear", gaussian(), rows$w, c(-1, -1, -1))
)
write_json(answers, "tests/reference/curves.json", digits = NA, auto_unbox = TRUE)
