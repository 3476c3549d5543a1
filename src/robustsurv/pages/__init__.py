"""What the benchmark's report and a cohort's page share: tables, figures, and the frame of a page."""
