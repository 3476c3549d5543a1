"""The one training loop, its schedule and the defences."""
