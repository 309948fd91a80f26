"""Training rows as states, and the counts, information and tests that learners take from them."""
