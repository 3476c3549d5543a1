"""Groups of patients: by given columns, by likeness, by outcome, or by response to a treatment."""
