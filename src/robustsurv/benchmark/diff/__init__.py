"""What changed between two runs, and whether it exceeds the noise.

The test:

1. Scores are paired by dataset, method and seed. Ranks are taken among the methods that both runs have.
2. Scores between 0 and 1, and a user's metric, are compared by their difference. NLL and D-calibration are
   taken per row and compared by their ratio, since an attack can raise them by orders of magnitude.
3. The first t test takes the noise from the seeds, with Nadeau and Bengio's variance for overlapping splits.
   Datasets are combined by Welch and Satterthwaite's rule.
4. The second takes it from the spread between datasets. It finds a fault that strikes some seeds of every
   dataset. Where both tests can be made, the smaller two-sided p-value is doubled.
5. Holm's correction runs over the figures of each table that moved at all. A move is beyond the noise if it
   exceeds the tolerance and its corrected p-value is at most 0.05, or 0.02 in the table of single datasets.
   The printed intervals are not corrected.

The mean over faults is a headline figure where both runs have the same faults, whatever their threats.

The leaderboard's average is shown, but is no part of the verdict. If the threat differs, attacked and
certified scores answer different questions, so only clean or missing scores can be a regression. If the lists
of eps differ, the same goes for `strongest`, `certified` and a user's attacks, whose scores can depend on the
whole list. A fall of theirs beyond the tolerance then makes the verdict inconclusive.

The margins of the verdict, for concordance or IBS and then for NLL, each clean and attacked::

    A large fall                                        0.05          0.05    10%           25%
    A dataset collapses: every seed fell, the mean by   0.1           0.2     x1.5          x100
    A score collapses: beyond the worst old seed by     0.15 to 0.35  0.35    x3 to x1,000  x1,000

- Within a range, the margin is four standard deviations of the old run's seeds. A large fall is at least two.
- For an IBS below 0.2, the margins shrink in proportion. More infinite scores than before are a collapse.
- For a user's metric they are shares of the old scores' mean size: 5%, 20% and 35%. A collapse must also
  exceed four standard deviations, and one attacked score collapses only by becoming infinite.
- The verdict is inconclusive if a headline figure's interval reaches a large fall, or one dataset's mean fell
  by it. With one or two seeds, any fall beyond the tolerance is a regression or inconclusive.

These are the verdicts on 300 simulated comparisons of 12 figures, by
``rates(datasets, seeds, fall, 300, seed=2024)`` in tests/summary/test_gate.py. The paired differences are
normal, with a standard deviation of 0.01 to 0.03 by dataset. Real scores under attack have longer tails::

    Datasets  Seeds  True fall  Regression  Inconclusive  No regression
          10      5       none        3.7%          1.7%          94.7%
           1      5       none          3%            0%            97%
           3      3       none        2.7%         30.3%            67%
           2      2       none        1.3%         98.7%             0%
          10      1       none        1.3%         98.7%             0%
          10      5       0.02         91%            0%             9%
          10      5       0.03       99.7%            0%           0.3%
           1      5       0.06       95.7%          4.3%             0%
           2      2       0.04        3.7%         96.3%             0%
          10      1       0.04       96.3%          3.7%             0%
"""
