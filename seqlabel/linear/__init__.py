"""A linear model over n-grams, to blend with a network or to compare it with."""
