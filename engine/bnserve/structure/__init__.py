"""States to parent sets: one module a learner, and the scores and limits they share."""
