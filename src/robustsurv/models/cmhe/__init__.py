"""Cox mixtures with heterogeneous effects, which extend `dcm` by a treatment."""
