"""Fitted models as functions of encoded rows. Most are a score, such as a network, and a link to curves."""
