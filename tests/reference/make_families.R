# Writes families.csv, a generated table, and R's answers for counts, amounts, classes and quantiles. From the root:
#   Rscript tests/reference/make_families.R
# Needs MASS, nnet, quantreg, car, sandwich and jsonlite, and the public tables in ../shared/data.
suppressPackageStartupMessages({ library(MASS); library(nnet); library(quantreg); library(sandwich) })
invisible(Sys.setlocale("LC_COLLATE", "C"))
C <- factor

MADE <- "families.csv"; AUTO <- "SingaporeAuto.csv"; BANK <- "Churn_Modelling.csv"; BIKES <- "day.csv"
CLAIMS <- "insurance.csv"; PENGUINS <- "penguins.csv"; WINE <- "winequality-red.csv"
PREDICTED <- c(3, 77, 190)

local({
  set.seed(1)
  n <- 400
  x <- round(rnorm(n), 4); z <- round(runif(n, 1, 9), 4); years <- round(runif(n, 0.2, 3), 3)
  g <- sample(c("a", "b", "c", "d"), n, TRUE); h <- sample(c("no", "yes"), n, TRUE); site <- sample(25, n, TRUE)
  eta <- 0.5 * x - 0.1 * z + c(a = 0, b = 0.4, c = -0.3, d = 0.1)[g] + 0.3 * (h == "yes") + rnorm(25, sd = 0.2)[site]
  utility <- cbind(0, eta, 0.6 * x - eta, 0.1 * z - 0.5) - log(-log(matrix(runif(4 * n), n)))
  write.csv(row.names = FALSE, quote = FALSE, file = file.path("tests/reference", MADE), data.frame(
    x, z, g, h, site, years, w = round(runif(n, 0.5, 4), 3), n = sample(3, n, TRUE),
    claims = rpois(n, years * exp(eta)), visits = rnegbin(n, years * exp(1 + eta), 2),
    cost = round(rgamma(n, 3) * exp(4 + eta), 3), bought = as.integer(eta + rnorm(n) > 0),
    choice = c("bike", "bus", "car", "walk")[max.col(utility)],
    rating = findInterval(2 * eta + rlogis(n), c(-2, -0.8, 0.3, 1.6)) + 1, wild = round(eta + rt(n, 2) * z / 4, 5)))
})

case <- function(table, family, formula, ...) list(table = table, options = list(formula = formula, family = family, ...))

# Rows are named by their line in the file, and counts become repeated rows.
read_rows <- function(case) {
  options <- case$options
  folder <- if (case$table == MADE) "tests/reference" else "../shared/data/tables"
  rows <- read.csv(file.path(folder, case$table), sep = if (case$table == WINE) ";" else ",", stringsAsFactors = TRUE)
  rownames(rows) <- seq_len(nrow(rows)) + 1
  for (column in names(options$reference)) rows[[column]] <- relevel(rows[[column]], options$reference[[column]])
  used <- all.vars(as.formula(options$formula))
  if (options$family == "ordinal") rows[[used[1]]] <- ordered(rows[[used[1]]])
  if (!is.null(options$counts)) rows <- rows[rep(seq_len(nrow(rows)), rows[[options$counts]]), ]
  rows[complete.cases(rows[used]), ]
}

fit_case <- function(case, fitter, ...) {
  rows <- read_rows(case)
  formula <- paste0(case$options$formula, sprintf(" + offset(log(%s))", case$options$exposure))
  weights <- if (!is.null(case$options$weights)) list(weights = rows[[case$options$weights]])
  suppressWarnings(do.call(fitter, c(list(as.formula(formula), data = rows, ...), weights)))
}

# The errors that leastwise gives unless told otherwise.
errors_of <- function(case) {
  options <- case$options
  if (!is.null(options$cluster)) return("cluster")
  robust <- options$family == "poisson" || (!is.null(options$weights) && options$family != "gamma")
  c(options$se, if (robust) "hc1" else "classical")[1]
}

clusters <- function(case) read_rows(case)[[case$options$cluster]]

# What sandwich does for a glm, from each row's scores.
from_scores <- function(case, bread, scores) {
  n <- nrow(scores); kind <- errors_of(case)
  if (kind == "classical") return(bread)
  scale <- if (kind == "hc1") n / (n - ncol(scores)) else 1
  if (kind == "cluster") {
    scores <- rowsum(scores, clusters(case))
    scale <- nrow(scores) / (nrow(scores) - 1) * (n - 1) / (n - ncol(scores))
  }
  bread %*% crossprod(scores) %*% bread * scale
}

coefficient_table <- function(estimate, V, df) {
  error <- sqrt(diag(V))
  data.frame(estimate, std_error = error, p_value = 2 * pt(-abs(estimate / error), df),
             ci_low = estimate - qt(0.975, df) * error)
}

ratio_tests <- function(fit, case) {
  # car takes a multinomial model's first column for its intercept.
  if (errors_of(case) != "classical" || (inherits(fit, "multinom") && !attr(terms(fit), "intercept"))) return(NULL)
  capture.output(tests <- suppressWarnings(car::Anova(fit)))
  data.frame(term = rownames(tests), statistic = tests[[1]], df = tests[[2]], p_value = tests[[3]])
}

lines_of <- function(case) floor(as.numeric(rownames(read_rows(case))[PREDICTED]))
likelihood <- function(fit) list(log_likelihood = c(logLik(fit)), aic = AIC(fit))

glm_answer <- function(case) {
  family <- case$options$family
  fitter <- function(...) {
    control <- glm.control(epsilon = 1e-13, maxit = 40)
    if (family == "negative-binomial") return(fit_case(case, glm.nb, control = control, ...))
    law <- switch(family, poisson = poisson(), gamma = Gamma("log"), probit = binomial("probit"), logistic = binomial())
    fit_case(case, glm, family = law, control = control, ...)
  }
  # glm stops by the deviance, which is flat, and its covariance lags a step. So it runs on from its own answer.
  fit <- fitter()
  for (again in 1:6) fit <- fitter(start = coef(fit))
  kind <- errors_of(case)
  V <- switch(kind, classical = vcov(fit), cluster = vcovCL(fit, cluster = clusters(case), type = "HC1"),
              vcovHC(fit, type = toupper(kind)))
  df <- if (family != "gamma") Inf else if (kind == "cluster") length(unique(clusters(case))) - 1 else df.residual(fit)
  X <- model.matrix(fit)[PREDICTED, , drop = FALSE]
  eta <- fit$linear.predictors[PREDICTED]
  margin <- qt(0.975, df) * sqrt(rowSums(X %*% V * X))
  back <- fit$family$linkinv
  predictions <- data.frame(line = lines_of(case), back(eta), back(eta - margin), back(eta + margin))
  binary <- family %in% c("probit", "logistic")
  names(predictions)[-1] <- c(if (binary) "probability" else "prediction", "mean_lower", "mean_upper")
  metrics <- if (is.null(case$options$weights)) c(
    list(deviance = deviance(fit)), likelihood(fit), theta = fit$theta,
    dispersion = if (!binary) sum(resid(fit, "pearson")^2) / df.residual(fit))
  c(case, list(coefficients = coefficient_table(coef(fit), V, df), terms = ratio_tests(fit, case), metrics = metrics,
               predictions = predictions))
}

classes_answer <- function(case, fit, estimate, V) {
  chances <- as.data.frame(fitted(fit)[PREDICTED, ])
  names(chances) <- paste0("probability:", names(chances))
  metrics <- if (is.null(case$options$weights)) c(list(deviance = deviance(fit)), likelihood(fit))
  c(case, list(coefficients = coefficient_table(estimate, V, Inf), terms = ratio_tests(fit, case), metrics = metrics,
               predictions = cbind(line = lines_of(case), chances)))
}

multinomial_answer <- function(case) {
  fit <- fit_case(case, multinom, Hess = TRUE, model = TRUE, trace = FALSE, maxit = 10000, reltol = 1e-16)
  X <- model.matrix(terms(fit), read_rows(case))
  scores <- do.call(cbind, lapply(2:ncol(resid(fit)), function(k) X * resid(fit)[, k] * c(fit$weights)))
  classes_answer(case, fit, c(t(coef(fit))), from_scores(case, solve(fit$Hessian), scores))
}

ordinal_answer <- function(case) {
  fit <- fit_case(case, polr, Hess = TRUE, control = list(reltol = 1e-16, maxit = 10000))
  size <- length(coef(fit)) + length(fit$zeta)
  fit <- fit_case(case, polr, Hess = TRUE, start = c(coef(fit), fit$zeta),
                  control = list(reltol = 1e-16, maxit = 10000, ndeps = rep(1e-5, size)))
  classes_answer(case, fit, c(coef(fit), fit$zeta), from_scores(case, vcov(fit), estfun(fit)))
}

# summary.rq scales the rows by their weights before it picks a bandwidth, so weighted errors are not compared.
quantile_answer <- function(case) {
  fit <- fit_case(case, rq, tau = c(case$options$quantile, 0.5)[1])
  table <- data.frame(estimate = coef(fit))
  if (is.null(case$options$weights)) {
    table <- coefficient_table(coef(fit), summary(fit, se = "ker", covariance = TRUE)$cov, nrow(fit$x) - ncol(fit$x))
  }
  c(case, list(coefficients = table, predictions = data.frame(line = lines_of(case), prediction = fitted(fit)[PREDICTED])))
}

answer <- function(case) {
  parts <- switch(case$options$family, multinomial = multinomial_answer, ordinal = ordinal_answer,
                  quantile = quantile_answer, glm_answer)(case)
  parts <- lapply(Filter(Negate(is.null), parts), function(part) if (is.data.frame(part)) lapply(part, I) else part)
  jsonlite::toJSON(parts, auto_unbox = TRUE, digits = I(13), na = "null")
}

NB <- "negative-binomial"
cases <- list(
  case(AUTO, "poisson", "Clm_Count ~ Female + NCD + C(VAgeCat)", exposure = "Exp_weights"),
  case(BIKES, "poisson", "casual ~ C(season) + temp * workingday", se = "classical"),
  case(MADE, "poisson", "claims ~ x * h + z + g", exposure = "years", se = "classical"),
  case(MADE, "poisson", "claims ~ x + g + offset(log(years)) + offset(z / 10)"),
  case(MADE, "poisson", "claims ~ 0 + g + x", exposure = "years", se = "hc3"),
  case(MADE, "poisson", "visits ~ x + z + g", exposure = "years", cluster = "site"),
  case(MADE, "poisson", "visits ~ x + log(z) + h", weights = "w"),
  case(MADE, "poisson", "claims ~ x + g", counts = "n", se = "classical"),
  case(AUTO, NB, "Clm_Count ~ Female + NCD + C(VAgeCat)", exposure = "Exp_weights"),
  case(BIKES, NB, "casual ~ C(season) + temp + workingday"),
  case(MADE, NB, "visits ~ x * h + z + g", exposure = "years"),
  case(MADE, NB, "visits ~ x + g", se = "hc1"),
  case(MADE, NB, "visits ~ x + z", exposure = "years", cluster = "site"),
  case(MADE, NB, "visits ~ x + h", weights = "w"),
  case(MADE, NB, "visits ~ x + h", counts = "n"),
  case(CLAIMS, "gamma", "charges ~ age + bmi + smoker"),
  case(MADE, "gamma", "cost ~ x * h + z + g"),
  case(MADE, "gamma", "cost ~ x + g + offset(log(z))", se = "hc2"),
  case(MADE, "gamma", "cost ~ x + z + h", weights = "w"),
  case(MADE, "gamma", "cost ~ x + z", cluster = "site"),
  case(MADE, "gamma", "cost ~ x + g", counts = "n"),
  case(BANK, "probit", "Exited ~ Age + Geography * Gender + Balance"),
  case(MADE, "probit", "bought ~ x * h + z + g"),
  case(MADE, "probit", "bought ~ x + g", se = "hc3"),
  case(MADE, "probit", "bought ~ x + z + offset(years / 4)", cluster = "site"),
  case(MADE, "probit", "bought ~ x + h", weights = "w"),
  case(MADE, "logistic", "bought ~ x * h + g + offset(z / 5)"),
  case(PENGUINS, "multinomial", "species ~ bill_depth_mm"),
  case(CLAIMS, "multinomial", "region ~ bmi + smoker + age"),
  case(MADE, "multinomial", "choice ~ x * h + z + g"),
  case(MADE, "multinomial", "choice ~ x + g", reference = list(choice = "car"), se = "hc1"),
  case(MADE, "multinomial", "choice ~ x + z", cluster = "site"),
  case(MADE, "multinomial", "choice ~ x + h", weights = "w"),
  case(MADE, "multinomial", "choice ~ 0 + h + x", counts = "n"),
  case(WINE, "ordinal", "quality ~ alcohol + sulphates"),
  case(MADE, "ordinal", "rating ~ x * h + z + g"),
  case(MADE, "ordinal", "rating ~ x + g", se = "hc0"),
  case(MADE, "ordinal", "rating ~ x + z", cluster = "site"),
  case(MADE, "ordinal", "rating ~ x + h", weights = "w"),
  case(MADE, "ordinal", "rating ~ x + h", counts = "n"),
  case(CLAIMS, "quantile", "charges ~ age + bmi + smoker", quantile = 0.9),
  case(MADE, "quantile", "wild ~ x + z"),
  case(MADE, "quantile", "wild ~ x * h + z + g", quantile = 0.237),
  case(MADE, "quantile", "cost ~ 0 + z + x", quantile = 0.97),
  case(MADE, "quantile", "wild ~ x + z + g", weights = "w"),
  case(MADE, "quantile", "wild ~ x + z", counts = "n", quantile = 0.75)
)
writeLines(c("[", paste(sapply(cases, answer), collapse = ",\n"), "]"), "tests/reference/families.json")
