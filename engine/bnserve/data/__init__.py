"""From users' tables to small integer codes.

`files` cuts a file into `blocks` of rows. From there:

- Training (`coding`): `gathering` joins the blocks into whole columns, `interpreting` finds the numbers and
  dates, and `kinds` codes each column as `categories` or `levels`, or leaves it out. A model keeps what was
  decided as `columns`. `reading.read_table` and `description` take the same way.
- Prediction (`encoding`): `matching_names` finds the model's columns, `matching_states` reads their cells by
  the rules that the model kept, and `writing` turns the answers into a file.

Both hold a column as one of the `vectors`, which `converting` makes, and read a cell with `cells`, `numerals`
and `dates`.
"""
