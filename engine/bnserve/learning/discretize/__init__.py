"""Numeric columns to cut points, and coded columns to the states that learners count."""
