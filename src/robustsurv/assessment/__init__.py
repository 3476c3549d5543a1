"""One cohort and its model: assessing, recommending and predicting."""
