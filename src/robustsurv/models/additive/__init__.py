"""The additive model: one curve per encoded column, smooth or in steps."""
