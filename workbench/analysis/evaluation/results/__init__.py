"""The results file: a plain CSV with a row an image, and beside it a JSON record of what the rows were made with.

`columns` and `lines` are the CSV's form, `record` and `identity` the JSON's, and `file` reads and writes the two.
`resume` decides which rows of an earlier run still hold. `version1` knows what that version did differently.
"""
