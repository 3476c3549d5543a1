"""Guaranteed ranges of a model's outputs over a box of inputs.

Why a certificate holds, from the inputs to the score:

Linear functions. The maximum of ``a . x`` over a box is ``a . centre + |a| . radius``. Categorical variables
are independent, so k changes add the k largest of their best gains. This is exact, and so are Cox's bounds.

Networks. Over its input's interval a LeakyReLU lies below its chord and above either of its two pieces, and
`relaxation.enclose` finds such lines for smooth activations. Substituting them from the output back to the
input leaves a linear function (`crown`). Each layer keeps the tighter of that and interval arithmetic
(`ibp`). GELU and SiLU have no turning points in closed form. Theirs come from a table of the derivative, and
each line moves outwards by the most that this can miss (`intervals.Activation.turning_error`).

Graphs. Sums, concatenations, selections and scalings are affine, so a linear function passes back through
them exactly. A value that several steps read gets the sum of their slopes before it is relaxed. A product
lies between two planes: the difference is linear in each factor, so it is least at a corner of their box,
where `relaxation.relax_product` checks it. A square lies between a tangent and its chord.

Proportional hazards. ``S(t) = exp(-H0(t) exp(g))`` falls with g, so bounds ``l <= g <= u`` give the band.

Mixtures. Each component's survival is monotone in ``z = shape (log t - location)``, a product whose range
lies at the corners, or in its own log-hazard. Raising a gate lowers the mixture exactly when its component
lies below the mixture. So the lowest mixture gives the upper gates to the components up to some rank, and
trying each rank finds it. Risk is minus the restricted mean of the curve, so the band bounds it.

Forests. A tree can reach only the leaves whose cells meet the row's box. The mean over trees of their lowest
and highest curves bounds the forest. `RandomSurvivalForest` covers changes of category by a box around them.
A sum of trees is bounded feature by feature, as `trees.TreeSum.bounds` explains.

Formulas of imported models are bounded in `robustsurv.bounds.formulas`.

Brier score. ``(alive - S)^2`` is monotone in S on [0, 1], so each row at each time takes the farther end of
its band.

Likelihood. Under proportional hazards a row's loss is ``c exp(g) - e g`` plus a constant. That is convex, so
it is largest at l or u. Otherwise the exposure term takes the highest cumulative hazard, and the event's term
the smallest rise over its interval of time. A mixture's hazard is a mean of its components' hazards, so it is
at least their least. Strata give the least rise among those within reach. An AFT model's cumulative hazard is
convex in z, so it rises least over the shortest step from the lowest z.

Concordance. A pair whose earlier row is i earns the credit ``c(r_i, r_j)``: 1 if ``r_i > r_j``, a half if
they are equal, and otherwise 0. Judged alone, it earns at least ``c(l_i, u_j)``, and the sum of these is the
pairwise count. Suppose that each pair has two functions with::

    a_ij(x) + b_ij(y) <= c(x, y) - c(l_i, u_j)    for all x in [l_i, u_i] and y in [l_j, u_j].

Collect each row's terms in ``G_i(x) = sum_j a_ij(x) + sum_h b_hi(x)``. Then for any risks::

    total credit >= pairwise count + sum_i G_i(r_i) >= pairwise count + sum_i min_x G_i(x).

The last sum is the gain of the joint bound, `robustsurv.metrics.joint`. It cuts the risks into cells at
quantiles of all the bounds, with a and b constant on each. Two risks in one cell count as wrongly ordered,
unless the cell is a single value. It takes the largest of 0 and two gains, with weights on the pairs for Uno:

- Halves: a is half of ``c(x, u_j) - c(l_i, u_j)``, and b half of ``c(l_i, y) - c(l_i, u_j)``, each rounded
  down to what the cells guarantee. The condition holds as ``c(x, y)`` is at least ``c(x, u_j)`` and at least
  ``c(l_i, y)``.
- Ascent: for any cut t between cells, ``[x > t] - [y > t] <= c(x, y)``, and so is any weighted mean over
  cuts. Such a mean, less the pairwise credit, is ``a + b``. Multiplicative weights look for good means, in a
  game that is the dual of a linear programme in which each row's risk is a distribution.

tests/metrics/test_joint_bound.py checks this against every order of a few rows, and against that programme.
"""
