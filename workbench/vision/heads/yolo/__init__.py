"""The YOLO family, whose models give one table.

`table` finds it and judges what its rows are. `anchors` reads a row for each anchor, with the help of `columns`, and
`rows` reads a row for each object. Either may end in `extras`: a mask's weights, points or an angle.
"""
