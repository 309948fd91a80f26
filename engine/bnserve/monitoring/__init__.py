"""Whether the rows that a model is asked about still look like those that it learnt from.

- `tally`: counts rows by the states of their features, and of pairs of features. Tallies add up.
- `baseline`: the same counts for the training rows, which a model keeps as its `Reference`.
- `two_samples`: tests whether two tables of counts come from one distribution.
- `drift`: a tally against the reference, as a report.
"""
