"""How planned jobs are keyed, started, followed and published. No result depends on this code."""
