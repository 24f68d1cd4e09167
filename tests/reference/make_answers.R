# Writes R's answers beside this script, so that the tests need no R. From the repository's root:
#   Rscript tests/reference/make_answers.R
# Needs car, sandwich, lmtest and jsonlite. Without the public tables in ../shared/data, it writes only generated.csv and its answers.
suppressPackageStartupMessages({ library(car); library(sandwich); library(lmtest); library(splines) })
invisible(Sys.setlocale("LC_COLLATE", "C"))

# The two functions whose meaning in leastwise is not R's default.
C <- factor
poly <- function(x, degree) stats::poly(x, degree, raw = TRUE)

ADS <- "Advertising.csv"; AMES <- "AmesHousing.txt"; BANK <- "Churn_Modelling.csv"; BIKES <- "day.csv"
CARS <- "automobile.csv"; CLAIMS <- "insurance.csv"; TELCO <- "Telco-Customer-Churn.csv"; WINE <- "winequality-red.csv"
GENERATED <- "generated.csv"; PUBLIC <- "../shared/data/tables"
CAR_GAP <- "+AC0-1"
PREDICTED <- c(3, 77, 190)

case <- function(table, formula, ...) list(table = table, options = list(formula = formula, ...))

# Rows are named by their line in the file. Counts become repeated rows, and sandwich miscounts rows of zero weight.
read_rows <- function(case) {
  options <- case$options
  sep <- switch(case$table, "AmesHousing.txt" = "\t", "winequality-red.csv" = ";", ",")
  rows <- read.csv(file.path(if (case$table == GENERATED) "tests/reference" else PUBLIC, case$table), sep = sep, check.names = FALSE,
                   na.strings = c("", " ", options$na), stringsAsFactors = TRUE)
  rownames(rows) <- seq_len(nrow(rows)) + 1
  rows <- rows[names(rows) != ""]
  for (column in names(options$reference)) rows[[column]] <- relevel(rows[[column]], options$reference[[column]])
  if (!is.null(options$positive)) {
    target <- all.vars(as.formula(options$formula))[1]
    rows[[target]] <- rows[[target]] == options$positive
  }
  if (!is.null(options$counts)) rows <- rows[rep(seq_len(nrow(rows)), rows[[options$counts]]), ]
  if (!is.null(options$weights)) rows <- rows[rows[[options$weights]] > 0, ]
  rows
}

fit_case <- function(case, fitter, ...) {
  rows <- read_rows(case)
  weights <- if (!is.null(case$options$weights)) rows[[case$options$weights]]
  do.call(fitter, list(as.formula(case$options$formula), data = rows, weights = weights, ...))
}

clusters <- function(fit, case) {
  if (!is.null(case$options$cluster)) as.character(read_rows(case)[rownames(model.frame(fit)), case$options$cluster])
}

covariance <- function(fit, case) {
  if (!is.null(case$options$cluster)) return(vcovCL(fit, cluster = clusters(fit, case), type = "HC1"))
  if (is.null(case$options$se) || case$options$se == "classical") vcov(fit, complete = FALSE) else vcovHC(fit, type = toupper(case$options$se))
}

plain <- function(text) gsub("`", "", text)

# R pastes a level or a column's number straight after the variable: smokeryes, ns(age, 4)1, poly(age, 3)2.
part_name <- function(part, variable) {
  suffix <- substring(part, nchar(variable) + 1)
  if (startsWith(variable, "poly(")) {
    return(paste0(sub("^poly\\((.*), [0-9]+\\)$", "\\1", variable), if (suffix != "1") paste0("^", suffix)))
  }
  if (suffix == "") variable else paste0(variable, "[", suffix, "]")
}

coefficient_names <- function(fit) {
  term <- c("(Intercept)", labels(terms(fit)))[attr(model.matrix(fit), "assign") + 1]
  name <- function(parts, variables) paste(mapply(part_name, parts, variables), collapse = ":")
  sub("(Intercept)", "Intercept", plain(mapply(name, strsplit(names(coef(fit)), ":"), strsplit(term, ":"))), fixed = TRUE)
}

# With df = Inf, the t distribution is the normal one.
coefficient_table <- function(fit, V, df, level) {
  estimate <- coef(fit)
  error <- sqrt(diag(V))[names(estimate)]
  margin <- qt((1 + level) / 2, df) * error
  data.frame(name = coefficient_names(fit), estimate, std_error = error, statistic = estimate / error,
             p_value = 2 * pt(-abs(estimate / error), df), ci_low = estimate - margin, ci_high = estimate + margin)
}

# car has no VIF for a lone term or without an intercept, and we ask it nothing about aliased models.
term_table <- function(fit, case, V, df) {
  term <- labels(terms(fit))
  if (anyNA(coef(fit)) || !length(term)) return(NULL)
  logistic <- inherits(fit, "glm")
  if (logistic && identical(V, vcov(fit, complete = FALSE))) {
    tests <- Anova(fit)[term, ]
    statistic <- tests$`LR Chisq`
  } else if (logistic || !identical(V, vcov(fit))) {
    tests <- car:::Anova.default(fit, vcov. = V, test.statistic = if (logistic) "Chisq" else "F")[term, ]
    statistic <- tests[[2]]
  } else {
    tests <- Anova(fit)[term, ]
    statistic <- tests$`F value`
  }
  p_value <- pf(if (logistic) statistic / tests$Df else statistic, tests$Df, df, lower.tail = FALSE)
  table <- data.frame(term = plain(term), df = tests$Df, statistic, p_value)
  if (length(term) > 1 && attr(terms(fit), "intercept")) {
    inflation <- suppressMessages(vif(fit))
    table$vif <- if (is.matrix(inflation)) inflation[, "GVIF"]^(1 / inflation[, "Df"]) else inflation
  }
  table
}

# A few training rows: their lines in the file, linear predictors, and the variances of those.
some_rows <- function(fit, V) {
  X <- model.matrix(fit)[PREDICTED, colnames(V), drop = FALSE]
  list(line = floor(as.numeric(rownames(X))), centre = drop(X %*% na.omit(coef(fit))), variance = rowSums(X %*% V * X))
}

# For a logged target, the mean is Duan's smearing estimate. A row's own weight divides its noise variance.
linear_predictions <- function(fit, V, df, level) {
  at <- some_rows(fit, V)
  target <- formula(fit)[[2]]
  back <- if (is.name(target)) identity else switch(as.character(target[[1]]), log = exp, log1p = expm1)
  smearing <- if (is.name(target)) 0 else log(mean(exp(resid(fit))))
  # The log of the factor is the mean residual and more, and that excess adds to the variance of a mean.
  excess <- 0
  if (!is.name(target)) {
    ratios <- exp(resid(fit))
    squares <- mean(resid(fit)^2)
    average <- colMeans(model.matrix(fit))[colnames(V)]
    spread <- max(mean(ratios^2) / mean(ratios)^2 - 1, expm1(squares))
    excess <- (spread / squares - 1) * max(squares / nobs(fit), drop(average %*% V %*% average))
  }
  narrow <- qt((1 + level) / 2, df) * sqrt(at$variance + excess)
  weight <- if (is.null(weights(fit))) 1 else weights(fit)[PREDICTED]
  wide <- qt((1 + level) / 2, df) * sqrt(at$variance + sigma(fit)^2 / weight)
  mean <- at$centre + smearing
  data.frame(line = at$line, prediction = back(mean), lower = back(at$centre - wide), upper = back(at$centre + wide),
             mean_lower = back(mean - narrow), mean_upper = back(mean + narrow))
}

overall_f <- function(fit, V, df) {
  slopes <- setdiff(colnames(V), "(Intercept)")
  if (!length(slopes)) return(NULL)
  f <- linearHypothesis(fit, diag(ncol(V))[colnames(V) %in% slopes, , drop = FALSE], vcov. = V, singular.ok = TRUE)$F[2]
  list(f_statistic = f, f_p_value = pf(f, length(slopes), df, lower.tail = FALSE))
}

likelihood <- function(fit, unit = 1) {
  change <- c(logLik(fit)) * (1 / unit - 1)
  list(log_likelihood = c(logLik(fit)) + change, aic = AIC(fit) - 2 * change, bic = BIC(fit) - 2 * change)
}

linear_answer <- function(case) {
  fit <- fit_case(case, lm)
  V <- covariance(fit, case)
  df <- if (is.null(case$options$cluster)) df.residual(fit) else length(unique(clusters(fit, case))) - 1
  level <- c(case$options$level, 0.95)[1]
  explained <- if (length(coef(fit)) > 1) list(r2 = summary(fit)$r.squared, adj_r2 = summary(fit)$adj.r.squared)
  c(case, list(coefficients = coefficient_table(fit, V, df, level), terms = term_table(fit, case, V, df),
               metrics = c(explained, sigma = sigma(fit), overall_f(fit, V, df), likelihood(fit)),
               predictions = linear_predictions(fit, V, df, level)))
}

logistic_answer <- function(case) {
  control <- glm.control(epsilon = 1e-14, maxit = 100)
  # glm's covariance uses the weights from before its last step, so it runs again from the solution.
  first <- fit_case(case, glm, family = binomial(), control = control)
  fit <- fit_case(case, glm, family = binomial(), control = control, start = coef(first))
  stopifnot(fit$converged)
  V <- covariance(fit, case)
  at <- some_rows(fit, V)
  # Unless errors are classical, weights count as if they averaged 1.
  prior <- weights(fit, "prior")
  unit <- if (is.null(case$options$weights) || identical(case$options$se, "classical")) 1 else mean(prior)
  margin <- qnorm(0.975) * sqrt(at$variance)
  c(case, list(coefficients = coefficient_table(fit, V, Inf, 0.95), terms = term_table(fit, case, V, Inf),
               metrics = likelihood(fit, unit),
               predictions = data.frame(line = at$line, probability = plogis(at$centre),
                                        mean_lower = plogis(at$centre - margin), mean_upper = plogis(at$centre + margin))))
}

diagnostics_answer <- function(case) {
  fit <- fit_case(case, lm)
  koenker <- bptest(fit)
  moment <- function(k) mean((resid(fit) - mean(resid(fit)))^k)
  worst <- order(-cooks.distance(fit))[1:3]
  c(case, list(
    breusch_pagan = list(statistic = unname(koenker$statistic), df = unname(koenker$parameter), p_value = unname(koenker$p.value)),
    durbin_watson = durbinWatsonTest(unname(resid(fit))),
    skewness = moment(3) / moment(2)^1.5, excess_kurtosis = moment(4) / moment(2)^2 - 3,
    influence = data.frame(row = as.integer(names(resid(fit))[worst]), leverage = hatvalues(fit)[worst],
                           cooks_distance = cooks.distance(fit)[worst])))
}

terms_answer <- function(formula) {
  expanded <- terms(as.formula(formula), data = data.frame(a = 0, b = 0, y = 0, c = 0, d = 0, e = 0))
  list(formula = formula, terms = I(labels(expanded)), intercept = attr(expanded, "intercept") == 1)
}

write_answers <- function(name, cases, answer) {
  line <- function(case) {
    parts <- lapply(Filter(Negate(is.null), answer(case)), function(part) if (is.data.frame(part)) lapply(part, I) else part)
    jsonlite::toJSON(parts, auto_unbox = TRUE, digits = I(15), na = "null")
  }
  writeLines(c("[", paste(sapply(cases, line), collapse = ",\n"), "]"), file.path("tests/reference", paste0(name, ".json")))
}

# Correlated columns, unbalanced levels, uneven and clustered errors, gaps, and weights and counts that are sometimes 0.
generate <- function(n = 240) {
  set.seed(1, kind = "Mersenne-Twister", normal.kind = "Inversion", sample.kind = "Rejection")
  a <- rnorm(n); b <- 50 + 6 * a + 8 * rnorm(n); size <- exp(0.3 * a + 0.7 * rnorm(n)); rooms <- 1 + rbinom(n, 3, plogis(a / 2))
  zone <- sample(c("east", "north", "south", "west"), n, TRUE, c(4, 3, 2, 1)); plan <- ifelse(runif(n) < plogis(a - 0.4), "plus", "basic")
  firm <- sample(24, n, TRUE, 8:31)
  signal <- a - 0.04 * (b - 50) * (1 + (plan == "plus")) + log(size) + match(zone, c("north", "east", "west", "south")) / 3 + rnorm(24, 0, 0.5)[firm]
  rows <- data.frame(a = round(a, 3), b = round(b, 1), size = round(size, 3), rooms, total = round(b, 1) + 2 * rooms,
                     patchy = ifelse(runif(n) < 0.15, NA, round(a + rnorm(n), 2)), zone, plan, firm = sprintf("f%02d", firm),
                     w = round(rexp(n), 2) * (runif(n) > 0.05), times = rpois(n, 2),
                     y = round(20 + 2 * signal + exp(a / 3) * rt(n, 8), 3), price = round(exp(4 + signal / 2 + 0.4 * rnorm(n)), 2),
                     won = ifelse(runif(n) < plogis(signal - 1), "yes", "no"))
  write.csv(rows, file.path("tests/reference", GENERATED), row.names = FALSE, quote = FALSE, na = "")
}

generate()

write_answers("generated_linear", answer = linear_answer, list(
  case(GENERATED, "y ~ a + b + zone + plan"),
  case(GENERATED, "y ~ a + b * plan + zone * plan", level = 0.9, reference = list(zone = "south")),
  case(GENERATED, "y ~ 0 + zone + zone:a + C(rooms)"),
  case(GENERATED, "y ~ (a + b + plan)^3"),
  case(GENERATED, "y ~ poly(b, 3) + ns(size, 3) * plan + scale(a) + I(a/b)"),
  case(GENERATED, "y ~ b + rooms + total + a"),
  case(GENERATED, "y ~ patchy + sqrt(size) + zone"),
  case(GENERATED, "log(price) ~ log(size) + a + plan"),
  case(GENERATED, "y ~ a + b * plan + zone", weights = "w"),
  case(GENERATED, "y ~ a + b * plan + zone", counts = "times"),
  case(GENERATED, "y ~ a + b * plan + zone", se = "hc0"),
  case(GENERATED, "y ~ a + b * plan + zone", se = "hc1", weights = "w"),
  case(GENERATED, "y ~ a + b * plan + zone", se = "hc2", counts = "times"),
  case(GENERATED, "y ~ a + b * plan + zone", se = "hc3"),
  case(GENERATED, "y ~ a + b * plan + zone", se = "hc3", weights = "w"),
  case(GENERATED, "y ~ a + b * plan + zone", cluster = "firm"),
  case(GENERATED, "y ~ a + patchy + zone", cluster = "firm", weights = "w"),
  case(GENERATED, "y ~ a + b + zone", cluster = "firm", counts = "times")
))

write_answers("generated_logistic", answer = logistic_answer, list(
  case(GENERATED, "won ~ a + b * plan + zone"),
  case(GENERATED, "won ~ 0 + plan + ns(size, 3) + poly(a, 2)"),
  case(GENERATED, "won ~ patchy + log(size)"),
  case(GENERATED, "zone ~ a + b", positive = "north"),
  case(GENERATED, "won ~ a + b + zone", counts = "times"),
  case(GENERATED, "won ~ a + b + zone", se = "hc0"),
  case(GENERATED, "won ~ a + b + zone", se = "hc1", weights = "rooms"),
  case(GENERATED, "won ~ a + b + zone", se = "hc2"),
  case(GENERATED, "won ~ a + b * plan", se = "hc3", counts = "times"),
  case(GENERATED, "won ~ a + b + zone", cluster = "firm")
))

write_answers("generated_diagnostics", answer = diagnostics_answer, list(
  case(GENERATED, "y ~ a + b * plan + zone"),
  case(GENERATED, "price ~ size + patchy + C(rooms)")
))

write_answers("terms", answer = terms_answer, paste("y ~", c(
  "1", "a", "b + a + b", "a:b + b:a", "a:a", "b:a + a", "a * b", "a * b * c * d", "a * b:c", "a:b * c", "c + a * b * c",
  "a * b - a", "a * b * c - a:b:c", "a * b - b:a", "a - a + a", "-a + b", "-b + a:b", "a + b - (a - b)", "a + b + -b", "a - -1",
  "(a + b):(c + d)", "(a + b) * (c + d)", "(a + b):(a + c)", "a * (b + c) - (b + c)", "((a)) + (b:(c))",
  "(a + b + c)^2", "(a + b + c + d)^3", "(d + a + c)^9", "(a + b:c + d)^2", "(a + b)^2:c", "(a + b + c)**2 - a:c",
  "0 + a", "a + 0", "a - 1", "-1 + a", "a + -1", "a - 0", "0 + a + 1", "1 + a - 1", "a - (b - 1)", "(0 + a) * b",
  ".", ". - b", ". + a:b", "d + .", "d:a + .", ".^2", "(. - e)^2 - a:b", ".:c", ". * c", ". + log(a) - a",
  "log(a) * sqrt(b) + log1p(a)", "I(a+b) + I(a*b) + I(a/b) + I(a^2) + I(-a) + I(a-(b-c)) + I((a+b)^0.5)",
  "poly(a,3):C(b) + ns(c,4) + scale(log(d+1))"
)))

if (!dir.exists(PUBLIC)) quit()

write_answers("linear", answer = linear_answer, list(
  case(ADS, "Sales ~ TV + Radio + Newspaper"),
  case(ADS, "Sales ~ 1"),
  case(ADS, "Sales ~ TV * Radio", level = 0.9),
  case(ADS, "Sales ~ . - Newspaper"),
  case(ADS, "Sales ~ (TV + Radio + Newspaper)^2 - Radio:Newspaper"),
  case(ADS, "Sales ~ 0 + TV + Radio"),
  case(ADS, "Sales ~ log(TV) + log1p(Radio) + sqrt(Newspaper)"),
  case(ADS, "Sales ~ TV + I(TV^2) + I(Radio * TV/100) + I(-(Newspaper - Radio)/(TV + 1))"),
  case(ADS, "Sales ~ scale(TV) * scale(log1p(Radio))"),
  case(ADS, "Sales ~ poly(TV, 3) + Radio"),
  case(ADS, "Sales ~ ns(TV, 4) + ns(Radio, 2)"),
  case(ADS, "log(Sales) ~ log(TV) + Radio"),
  case(WINE, "quality ~ ."),
  case(WINE, "alcohol ~ `fixed acidity` + log(`residual sugar`) + density + C(quality)"),
  case(CLAIMS, "charges ~ age + sex + bmi * smoker + region"),
  case(CLAIMS, "charges ~ age + bmi:smoker"),
  case(CLAIMS, "charges ~ region + region:bmi"),
  case(CLAIMS, "charges ~ bmi + bmi:region"),
  case(CLAIMS, "charges ~ age + region * smoker", reference = list(region = "southeast", smoker = "yes")),
  case(CLAIMS, "charges ~ region + region:smoker"),
  case(CLAIMS, "charges ~ age + sex:smoker"),
  case(CLAIMS, "charges ~ age + sex:smoker - 1"),
  case(CLAIMS, "charges ~ 0 + age + region + smoker"),
  case(CLAIMS, "charges ~ sex * smoker * bmi"),
  case(CLAIMS, "charges ~ (age + bmi):(sex + smoker)"),
  case(CLAIMS, "log(charges) ~ poly(age, 2) * smoker + C(children)"),
  case(CLAIMS, "charges ~ ns(bmi, 3) * smoker + age"),
  case(BIKES, "cnt ~ C(season) * C(yr) + ns(temp, 5) + hum"),
  case(BIKES, "log1p(casual) ~ C(mnth) + workingday + poly(temp, 2)"),
  case(BIKES, "temp ~ casual + registered + cnt + hum"),
  case(CARS, "log(Price) ~ Location + Age + log(Odometer) + FuelType + log(PowerBhp)", na = CAR_GAP),
  case(AMES, "SalePrice ~ `Gr Liv Area` + `Lot Frontage` + `Year Built` + Alley + `Kitchen Qual`"),
  case(ADS, "Sales ~ TV * Radio", weights = "Newspaper"),
  case(CLAIMS, "charges ~ age + bmi * smoker + region", weights = "children"),
  case(CLAIMS, "charges ~ 0 + age + smoker", weights = "bmi"),
  case(CLAIMS, "charges ~ age + bmi * smoker + region", counts = "children"),
  case(CLAIMS, "log(charges) ~ scale(age) + ns(bmi, 3) + smoker", counts = "children"),
  case(ADS, "Sales ~ TV + Radio + Newspaper", se = "hc0"),
  case(CLAIMS, "charges ~ age + bmi * smoker + region", se = "hc1"),
  case(BIKES, "cnt ~ C(season) + poly(temp, 2) + hum", se = "hc2"),
  case(CLAIMS, "charges ~ age + region * smoker", se = "hc3"),
  case(ADS, "Sales ~ 0 + TV + Radio", se = "hc3"),
  case(CLAIMS, "charges ~ age + bmi + smoker", weights = "children", se = "hc1"),
  case(CLAIMS, "charges ~ age + smoker + region", weights = "bmi", se = "hc3"),
  case(CLAIMS, "charges ~ age + bmi + smoker", counts = "children", se = "hc2"),
  case(CARS, "Price ~ Age + PowerBhp * Transmission + OwnerType", na = CAR_GAP, cluster = "Location"),
  case(BIKES, "cnt ~ temp + hum + C(weathersit)", cluster = "mnth"),
  case(CLAIMS, "charges ~ bmi + smoker + region", weights = "children", cluster = "age"),
  case(CLAIMS, "charges ~ bmi + smoker", counts = "children", cluster = "age")
))

write_answers("logistic", answer = logistic_answer, list(
  case(BANK, "Exited ~ CreditScore + Geography + Gender + Age + Balance + IsActiveMember"),
  case(BANK, "Exited ~ poly(Age, 2) + Geography * Gender + log1p(Balance)"),
  case(BANK, "Exited ~ ns(Age, 4) + scale(CreditScore) + C(Tenure)"),
  case(BANK, "Exited ~ 0 + Geography + Age"),
  case(TELCO, "Churn ~ tenure * Contract + InternetService + sqrt(TotalCharges)"),
  case(CLAIMS, "smoker ~ log(charges) + bmi + age"),
  case(CLAIMS, "region ~ bmi + smoker", positive = "southeast"),
  case(BANK, "Exited ~ Age + Geography + Balance", weights = "NumOfProducts", se = "classical"),
  case(BANK, "Exited ~ Age + Geography + Balance", counts = "Tenure"),
  case(BANK, "Exited ~ Age * Gender + Geography", se = "hc0"),
  case(TELCO, "Churn ~ tenure + Contract + MonthlyCharges", se = "hc1"),
  case(CLAIMS, "smoker ~ log(charges) + bmi + region", se = "hc2"),
  case(CLAIMS, "smoker ~ log(charges) + bmi + age", se = "hc3"),
  case(CLAIMS, "smoker ~ log(charges) + bmi", weights = "children", se = "hc1"),
  case(CLAIMS, "smoker ~ log(charges) + bmi", counts = "children", se = "hc3"),
  case(TELCO, "Churn ~ Contract + MonthlyCharges + PaperlessBilling", cluster = "tenure")
))

write_answers("diagnostics", answer = diagnostics_answer, list(
  case(ADS, "Sales ~ TV + Radio + Newspaper"),
  case(CLAIMS, "charges ~ age + bmi * smoker + region"),
  case(BIKES, "log(cnt) ~ C(season) + poly(temp, 2) + hum"),
  case(CARS, "Price ~ Location + Age + Odometer + Transmission + PowerBhp", na = CAR_GAP)
))
