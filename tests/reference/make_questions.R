# Writes questions.csv and R's answers about it, so that the tests need no R. From the repository's root:
#   Rscript tests/reference/make_questions.R
# Needs car, marginaleffects, sandwich, nnet, MASS and jsonlite.
suppressPackageStartupMessages({ library(car); library(marginaleffects); library(sandwich); library(nnet) })
invisible(Sys.setlocale("LC_COLLATE", "C"))

set.seed(17); n <- 400
d <- data.frame(x = round(exp(rnorm(n, 1, 0.4)), 2), z = round(rnorm(n), 2), age = sample(18:80, n, TRUE),
                g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("north", "south"), n, TRUE), flag = rbinom(n, 1, 0.4),
                firm = sample(sprintf("f%02d", 1:25), n, TRUE), day = as.Date("2019-01-01") + sample(0:1400, n, TRUE),
                pop = sample(20:90, n, TRUE))
signal <- with(d, 0.3 * x * (1 + (g == "b")) - 0.5 * z + 0.4 * flag + 0.3 * (h == "south") + rnorm(25, 0, 0.3)[factor(firm)])
d$y <- round(5 + signal + rnorm(n, 0, 0.3 * d$x), 2)
d$sales <- round(exp(3 - log(d$x) * (1 + (d$g == "c")) + 0.2 * d$z + rnorm(n, 0, 0.5)), 3)
d$yes <- rbinom(n, 1, plogis(signal - 1.5))
d$claims <- rpois(n, d$pop / 50 * exp(0.5 * signal))
d$pick <- c("bus", "car", "walk")[max.col(cbind(0, signal - 1.5, d$z) - log(-log(matrix(runif(3 * n), n))))]
write.csv(d, "tests/reference/questions.csv", row.names = FALSE, quote = FALSE)
for (column in c("g", "h", "pick")) d[[column]] <- factor(d[[column]])

TIGHT <- glm.control(1e-14, 100)
linear <- lm(y ~ x * g + z + I(z^2) + h + flag, d)
logged <- lm(log(sales) ~ log(x) * g + z, d)
logistic <- glm(yes ~ x * g + z + h + flag, binomial, d, control = TIGHT)
counts <- glm(claims ~ log(x) + z * h + g + offset(log(pop)), poisson, d, control = TIGHT)
classes <- multinom(pick ~ x + z + h, d, Hess = TRUE, reltol = 1e-16, maxit = 5000, trace = FALSE)
clustered <- function(fit) vcovCL(fit, ~firm, type = "HC1")

answers <- list()
on_model <- function(fit, covariance, ...) { fit <<- fit; V <<- covariance; given <<- list(...) }
keep <- function(method, arguments, keywords, expected)
  answers[[length(answers) + 1]] <<- list(options = given, method = method, arguments = arguments, keywords = keywords, expected = expected)
ask <- function(question, ...) do.call(question, list(fit, newdata = d, vcov = V, numderiv = "richardson", ...))
figures <- function(found) list(estimate = I(found$estimate), std_error = I(found$std.error))
by_of <- function(by) if (is.null(by)) TRUE else if (inherits(fit, "multinom")) c("group", by) else by

slope <- function(column, by = NULL, elasticity = FALSE)
  keep("slopes", list(column), list(by = by, elasticity = elasticity),
       figures(ask(avg_slopes, variables = column, by = by_of(by), eps = 1e-4, slope = if (elasticity) "eyex" else "dydx")))
means <- function(column, by = NULL)
  keep("means", list(column), list(by = by), figures(ask(avg_predictions, variables = column, type = if (inherits(fit, "multinom")) "probs" else "response",
       by = c(if (inherits(fit, "multinom")) "group", by, column))))
pairs <- function(column) keep("means", list(column), list(pairs = TRUE),
  figures(ask(avg_comparisons, variables = setNames(list("pairwise"), column))))
scenario <- function(column, text, by = NULL) {
  moved <- data.frame(low = d[[column]], high = eval(str2lang(text), d))
  keep("scenario", list(setNames(list(text), column)), list(by = by), figures(ask(avg_comparisons, variables = setNames(list(moved), column), by = by_of(by))))
}
delta <- function(ours, theirs) {
  beta <- if (inherits(fit, "multinom")) c(t(coef(fit))) else coef(fit)
  names(beta) <- paste0("b", seq_along(beta))
  found <- deltaMethod(beta, theirs, vcov. = unname(V))
  keep("test", list(ours), NULL, list(estimate = found$Estimate, std_error = found$SE))
}
joint <- function(ours, theirs, test) {
  found <- linearHypothesis(fit, theirs, vcov. = V, test = test)
  keep("test", as.list(ours), NULL, list(statistic = found[2, test], p_value = found[2, ncol(found)]))
}

FORMULA <- "y ~ x * g + z + I(z^2) + h + flag"
on_model(linear, vcov(linear), formula = FORMULA)
slope("x", "g"); slope("z"); slope("x", elasticity = TRUE); means("g"); pairs("g"); scenario("z", "z + 1", "h")
delta("-z / (2 * I(z^2)) = 0", "-b5 / (2 * b6)"); joint(c("x:g[b] = 0", "x:g[c] = 0"), c("x:gb = 0", "x:gc = 0"), "F")
on_model(linear, vcovHC(linear, "HC3"), formula = FORMULA, se = "robust")
slope("x"); means("g", "h"); delta("x + x:g[b] = 1", "b2 + b9 - 1"); joint(c("flag = h[south]", "z = -0.5"), c("flag = hsouth", "z = -0.5"), "F")
on_model(linear, clustered(linear), formula = FORMULA, cluster = "firm")
slope("z", "h"); scenario("x", "x * 1.05"); delta("flag / x", "b8 / b2")

FORMULA <- "log(sales) ~ log(x) * g + z"
on_model(logged, vcovHC(logged, "HC1"), formula = FORMULA, se = "hc1")
delta("log(x) + log(x):g[c]", "b2 + b7"); delta("100 * (exp(g[b]) - 1)", "100 * (exp(b3) - 1)")
joint(c("log(x):g[b] = 0", "log(x):g[c] = 0"), c("log(x):gb = 0", "log(x):gc = 0"), "F")
keep("slopes", list("x"), list(by = "g", elasticity = TRUE), figures(ask(avg_slopes, variables = "x", by = "g", eps = 1e-4, slope = "dyex")))
# In the target's units: Duan's factor multiplies each prediction.
smearing <- mean(exp(resid(logged)))
found <- ask(avg_comparisons, variables = list(x = data.frame(low = d$x, high = d$x * 1.05)), comparison = function(hi, lo) smearing * mean(exp(hi) - exp(lo)))
keep("scenario", list(list(x = "x * 1.05")), NULL, list(estimate = I(found$estimate)))

FORMULA <- "yes ~ x * g + z + h + flag"
on_model(logistic, vcov(logistic), formula = FORMULA)
slope("x", "g"); slope("flag"); slope("x", elasticity = TRUE); means("g"); pairs("g"); scenario("x", "x + 1", "h")
delta("exp(flag) = 1", "exp(b7) - 1"); joint(c("g[b] = 0", "g[c] = 0"), c("gb = 0", "gc = 0"), "Chisq")
on_model(logistic, clustered(logistic), formula = FORMULA, cluster = "firm")
slope("z"); means("h")

FORMULA <- "claims ~ log(x) + z * h + g + offset(log(pop))"
on_model(counts, vcov(counts), formula = FORMULA, family = "poisson", se = "classical")
slope("z", "h"); means("g"); scenario("pop", "pop * 2"); joint("g[b] = g[c] = 0", c("gb = 0", "gc = 0"), "Chisq")
on_model(counts, vcovHC(counts, "HC1"), formula = FORMULA, family = "poisson")
slope("x"); slope("x", elasticity = TRUE); pairs("g"); delta("exp(z + z:h[south])", "exp(b3 + b7)")
on_model(counts, clustered(counts), formula = FORMULA, family = "poisson", cluster = "firm")
scenario("x", "x * 1.1", "g")

on_model(classes, vcov(classes), formula = "pick ~ x + z + h", family = "multinomial", reference = list(pick = "bus"))
slope("z"); slope("x", "h"); means("h"); scenario("x", "x + 1"); delta("car:z = walk:z", "b3 - b7")

# Formulas as R's users write them, with the same text given to both.
year <- function(day) as.POSIXlt(day)$year + 1900
month <- function(day) as.POSIXlt(day)$mon + 1
weekday <- function(day) (as.POSIXlt(day)$wday + 6) %% 7 + 1
formulas <- lapply(c(
  "y ~ I(age > 50) + I(x <= 3 & z > 0 | flag == 1) + I(!(age >= 30))",
  "y ~ x * I(g == 'b') + I(firm %in% c('f01', 'f02', 'f03')) + I(h != \"south\" & age < 40)",
  "y ~ log10(x) + log2(age) + exp(z) + abs(z) + pmin(x, 3) + pmax(age - 50, 0, x) + ifelse(z > 1, x, 0) + log(pop, 3)",
  "y ~ relevel(factor(g), ref = 'c') * x + as.factor(flag)",
  "y ~ cut(age, c(0, 30, 50, Inf)) * h + cut(z, c(-Inf, 0, 1, Inf), right = FALSE, labels = c('low', 'mid', 'high'))",
  "y ~ cut(x, 3) + cut(age, c(18, 40, 80), include.lowest = TRUE)",
  "y ~ cut(age, c(20, 40, 60)) + x",
  "y ~ year(day) + factor(month(day)) + factor(weekday(day)) + I(day >= '2020-03-15')",
  "y ~ factor(year(day)) * z + I(month(day) > 6) + factor(age > 60)",
  "I(claims / pop) ~ x + log(pop)", "log(sales / pop) ~ x + g", "sqrt(sales) ~ z", "log10(sales) ~ log10(x)", "log(claims + 1) ~ x",
  "I(y >= 7) ~ x + z", "I(pick == 'car') ~ x + h", "factor(yes) ~ x"
), function(text) {
  response <- model.response(model.frame(as.formula(text), d))
  fit <- if (is.numeric(response)) lm(as.formula(text), d) else glm(as.formula(text), binomial, d, control = TIGHT)
  list(formula = text, estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))), rows = nobs(fit))
})

LINES <- c(1:5, 400)
rows_of <- function(fit, ...) list(options = list(...), rows = LINES - 1, expected = lapply(list(
  fitted = fitted(fit), residual = resid(fit, "response"), standardized = rstandard(fit, type = if (inherits(fit, "glm")) "pearson" else "sd.1"),
  leverage = hatvalues(fit), cooks_distance = cooks.distance(fit)), function(values) unname(values[LINES])))
residuals <- list(
  rows_of(linear, formula = "y ~ x * g + z + I(z^2) + h + flag"),
  rows_of(linear, formula = "y ~ x * g + z + I(z^2) + h + flag", cluster = "firm"),
  rows_of(lm(y ~ x + g, d, weights = pop), formula = "y ~ x + g", weights = "pop", se = "hc3"),
  rows_of(logged, formula = "log(sales) ~ log(x) * g + z"),
  rows_of(logistic, formula = "yes ~ x * g + z + h + flag"),
  rows_of(counts, formula = "claims ~ log(x) + z * h + g + offset(log(pop))", family = "poisson"))

lines <- function(cases) paste0("[\n", paste(vapply(cases, jsonlite::toJSON, "", auto_unbox = TRUE, digits = I(12), null = "null"), collapse = ",\n"), "\n]")
writeLines(sprintf('{"questions": %s,\n"formulas": %s,\n"residuals": %s}', lines(answers), lines(formulas), lines(residuals)), "tests/reference/questions.json")
