"""From users' tables to small integer codes. Four principles govern the reading:

1. Cells that differ stay different. A column is read by its own cells, and by what its file declares.
2. Every cell bears on that, wherever it stands. If two readings remain, an error names the option to give.
3. One odd cell or row is named, and costs only itself.
4. A prediction answers every row, in order, and reads each cell as training did.

Each folder uses only those above it in this list.

- `cells`: what one cell means (a number, a date, a gap), and a column of cells as a vector.
- `files`: from bytes in any format to `blocks` of rows.
- `schema`: in training, decides how each column is read, and codes it. A model keeps that as its `Column`s.
- `encoding`: in prediction, reads rows as a model's states, by those `Column`s.

`reading` and `description` show a file as training would read it. `writing` turns answers into a file.
"""
