"""Formulas over raw columns, as data: their values, their slopes and their range over a region.

Each operation maps its arguments' intervals to one that holds all its values. Where a column occurs twice
that is too wide, so `search` cuts the region into pieces, until the proved limit lies within 0.2% of the
range that real inputs reach. It stops after 400 pieces, which a jump that depends on two columns can use up,
and the limit holds wherever it stops. It tries up to 256 combinations of categories that interact.
A sum inside a term is bounded term by term, and a rounded value is searched over its whole numbers.

Trees on formulas are looser. Features that only rise or fall with one column, such as a dose and its log,
move as one, but a spline's basis functions and principal components are bounded each on its own.

`expression` restates an original's float32 arithmetic, and pads the steps whose last bit is not known.
"""
