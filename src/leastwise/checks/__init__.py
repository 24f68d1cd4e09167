"""One file for each question about a model. A check returns findings: a verdict, its number and a remedy."""
