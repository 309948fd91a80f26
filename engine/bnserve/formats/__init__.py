"""Models as files.

`stored` is the form in which bnserve keeps a model, and `document` the JSON inside it.

`interchange` imports and exports the files of other tools. On import, one of the `languages` reads the text
into a `draft`, which is checked and becomes a network; `notes` then restores what an export had to leave in
the nodes' properties. An export takes the same steps backwards. The languages share the pieces in `syntax`.

`short` is the form that people write by hand. It is read into a draft too.
"""
