"""The one training loop, its schedule, the networks' losses and the defences."""
