"""What each stage is given. The planner writes these, so they import no numeric library."""
