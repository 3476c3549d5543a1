"""What each rule of the workflow does."""
