"""Learning the recipe and the design from the rows: the survey, the rules, leaks and cuts."""
