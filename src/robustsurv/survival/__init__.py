"""Who is at risk when, and what is summed over them: curves, censoring weights and Cox's likelihood."""
