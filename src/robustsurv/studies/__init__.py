"""Analyses that the workflow runs on real data, one file each (`make studies`)."""
