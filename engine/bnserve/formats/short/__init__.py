"""The short form: a network as YAML or JSON that a person can write and review.

`tree` parses the text, `rows` matches a table's labelled rows, and `reading` and `writing` know the fields.
"""
