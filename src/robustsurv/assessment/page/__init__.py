"""The page for a cohort's reader: one model, one outcome, one horizon."""
