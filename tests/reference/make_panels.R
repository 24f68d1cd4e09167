# Writes two generated tables, and the answers of fixest and sandwich for them. From the repository's root:
#   Rscript tests/reference/make_panels.R
# Needs fixest 0.14, sandwich and jsonlite.
suppressPackageStartupMessages({ library(fixest); library(sandwich) })
invisible(Sys.setlocale("LC_COLLATE", "C"))
setFixest_notes(FALSE)
set.seed(1)

# Unbalanced, with gaps in time, singletons, workers who never have a count, and a state that nobody leaves.
panel <- expand.grid(year = 2001:2012, worker = 1:70)
home <- sample(20, 70, TRUE)[panel$worker]
n <- nrow(panel)
firm <- ifelse(runif(n) < 0.25, sample(20, n, TRUE), home)
firm <- ifelse(panel$worker > 60, 20 + sample(4, n, TRUE), firm)
panel$firm <- sprintf("f%02d", firm)
panel$state <- c("AZ", "CO", "ID", "NM", "NV", "UT")[(firm - 1) %/% 4 + 1]
panel$team <- (panel$worker - 1) %/% 5
skill <- rnorm(70)[panel$worker]; pay <- rnorm(24)[firm]; cycle <- rnorm(12)[panel$year - 2000]
panel$x <- round(rnorm(n) + 0.5 * skill + 0.3 * cycle, 3)
panel$z <- round(exp(rnorm(n, 0.2 * pay, 0.5)), 3)
panel$shift <- sample(c("day", "late", "night"), n, TRUE)
panel$born <- (1950 + sample(40, 70, TRUE))[panel$worker]
panel$w <- round(runif(n, 0.5, 3), 2)
panel$y <- round(panel$x - 0.5 * panel$z + (panel$shift == "night") + skill + pay + cycle + rnorm(n) * panel$z, 3)
panel$visits <- rpois(n, panel$w * exp(0.3 * panel$x - 0.2 * panel$z + skill + 0.3 * pay - 0.8))
panel <- panel[runif(n) < ifelse(panel$worker %% 9 == 0, 0.1, 0.75), ]
panel <- panel[sample(nrow(panel)), ]

ar <- function(n, rho) as.numeric(arima.sim(list(ar = rho), n))
series <- data.frame(month = format(seq(as.Date("2005-01-01"), by = "month", length.out = 180)))
series$x <- round(ar(180, 0.7) + 3, 3)
series$z <- round(ar(180, 0.3), 3)
series$season <- rep(c("a", "b", "c", "d"), each = 3, length.out = 180)
series$w <- round(runif(180, 0.5, 3), 2)
series$y <- round(20 + series$x - series$z + ar(180, 0.6), 3)
series$up <- as.integer(series$y + rnorm(180) > 23)
write.csv(panel, "tests/reference/panel.csv", row.names = FALSE, quote = FALSE)
write.csv(series[sample(180), ], "tests/reference/series.csv", row.names = FALSE, quote = FALSE)

case <- function(formula, ..., r = formula) list(options = list(formula = formula, ...), r = r)

from_fixest <- function(case) {
  o <- case$options
  formula <- as.formula(case$r)
  lags <- if (is.null(o$lags)) "" else sprintf("(%d)", o$lags)
  vcov <- if (!is.null(o$cluster)) as.formula(paste("~", gsub(":", "^", gsub(",", "+", o$cluster))))
          else if (is.null(o$se) || o$se == "classical") "iid"
          else if (o$se == "hc1") "hetero" else as.formula(paste0("DK", lags, " ~ year"))
  given <- list(formula, panel, panel.id = ~ worker + year, fixef.tol = 1e-11, fixef.iter = 1e6)
  if (!is.null(o$weights)) given$weights <- panel$w
  if (!is.null(o$exposure)) given$offset <- log(panel$w)
  linear <- is.null(o$family)
  fit <- if (linear) do.call(feols, given) else do.call(fepois, c(given, glm.tol = 1e-12, glm.iter = 100))
  table <- coeftable(fit, vcov = vcov)
  kept <- obs(fit)[1:3]
  answer <- list(options = o, rows = nobs(fit), estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2])),
                 p_value = I(unname(table[, 4])), at = kept - 1, fitted = unname(fitted(fit)[1:3]))
  # leastwise scales weights to a mean of 1.
  scale <- if (is.null(o$weights)) 1 else mean(panel$w[obs(fit)])
  if (!linear) return(c(answer, list(train = list(deviance = deviance(fit) / scale))))
  train <- list(r2 = unname(r2(fit, "r2")), adj_r2 = unname(r2(fit, "ar2")))
  c(answer, list(train = c(train, if (!is.null(fit$fixef_vars)) list(r2_within = unname(r2(fit, "wr2"))))))
}

from_sandwich <- function(case) {
  o <- case$options
  rows <- transform(series, x1 = c(NA, head(x, -1)), y1 = c(NA, head(y, -1)))
  given <- list(as.formula(case$r), data = rows, weights = if (!is.null(o$weights)) rows$w)
  fit <- if (grepl("^up", case$r)) do.call(glm, c(given, family = "binomial", epsilon = 1e-14)) else do.call(lm, given)
  errors <- sqrt(diag(NeweyWest(fit, lag = o$lags, prewhite = FALSE, adjust = TRUE)))
  list(options = c(o, time = "month", se = "hac"), rows = nobs(fit), estimate = I(unname(coef(fit))),
       std_error = I(unname(errors)))
}

timed <- function(...) case(..., time = "year", unit = "worker")
poisson <- function(...) case(..., family = "poisson")
answers <- list(
  panel = lapply(list(
    case("y ~ x + z | worker"),
    case("y ~ x + z | worker + year", se = "hc1"),
    case("y ~ x + z | worker + firm"),
    case("y ~ x + z | worker + firm + year", cluster = "firm"),
    case("y ~ x + z | worker + firm + year", cluster = "worker,year"),
    case("y ~ x + z | worker + firm", cluster = "firm,year", weights = "w"),
    case("y ~ x + z | worker + year", cluster = "team"),
    case("y ~ x + z | firm", cluster = "state"),
    case("y ~ x + z | worker + year", weights = "w"),
    case("y ~ x + z | worker", cluster = "state:year"),
    case("y ~ x * shift + log(z) | worker + year", cluster = "worker"),
    case("y ~ x + z | worker + state:year", cluster = "state", r = "y ~ x + z | worker + state^year"),
    case("y ~ x + z | firm:year + worker", r = "y ~ x + z | firm^year + worker"),
    case("log(z) ~ x | worker + firm + year + shift", se = "hc1"),
    case("y ~ x + z", cluster = "firm,year"),
    timed("y ~ x + z", se = "hac"),
    timed("y ~ x + z | worker", se = "hac", lags = 3L),
    timed("y ~ x + z | worker + year", se = "hac", weights = "w"),
    timed("y ~ x + lag(x, 1) + lag(y, 2) | firm", cluster = "worker", r = "y ~ x + l(x, 1) + l(y, 2) | firm"),
    timed("diff(y) ~ diff(x) + diff(log(z))", r = "d(y) ~ d(x) + d(log(z))"),
    poisson("visits ~ x + z | worker", se = "classical"),
    poisson("visits ~ x + z | worker + firm + year", cluster = "firm"),
    poisson("visits ~ x + shift | worker + year", cluster = "worker,year", exposure = "w"),
    poisson("visits ~ x + z | firm + state:year", se = "hc1", weights = "w", r = "visits ~ x + z | firm + state^year")
  ), from_fixest),
  series = lapply(list(
    case("y ~ x + z"),
    case("y ~ x + z", lags = 4L),
    case("y ~ x + z", lags = 0L),
    case("y ~ x + season"),
    case("log(y) ~ x + z", lags = 12L, weights = "w"),
    case("y ~ x + lag(x, 1) + lag(y, 1)", r = "y ~ x + x1 + y1"),
    case("up ~ x + z", lags = 3L)
  ), from_sandwich)
)
lines <- function(cases) paste(sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(15)), collapse = ",\n")
cat(sprintf('{"panel": [\n%s\n], "series": [\n%s\n]}\n', lines(answers$panel), lines(answers$series)),
    file = "tests/reference/panels.json")
