"""Faults in a drawn graph, found from the marks of its scene and from nothing that the layout says of itself."""

from itertools import pairwise

import numpy as np

from workbench.views.scene import Group, Line, Rect, Scene

STEPS = np.linspace(0, 1, 24)[:, None]
BEZIER = np.hstack([(1 - STEPS) ** 3, 3 * STEPS * (1 - STEPS) ** 2, 3 * STEPS**2 * (1 - STEPS), STEPS**3])


def scene_of(view):
    """The graph alone, with no ground and no legend."""
    picture = view.picture("type")
    whole = picture.arrangement
    return Scene(whole.width, whole.height, picture.drawing.marks(whole, 0, whole.height))


def boxes(scene):
    """Left, top, right and bottom of each box and folded block, by key."""
    found = {}
    for group in scene.marks:
        if isinstance(group, Group) and group.role in ("wb-box", "wb-block"):
            (edge,) = (mark for mark in group.marks if isinstance(mark, Rect) and mark.role == "wb-edge")
            found[group.key] = (group.x, group.y, group.x + edge.width, group.y + edge.height)
    return found


def wires(scene):
    """The key of the box that each wire comes from, and its line."""
    groups = (mark for mark in scene.marks if mark.role == "wb-wire")
    return [(group.key, line) for group in groups for line in group.marks if isinstance(line, Line) and line.curved]


def segments(line):
    """Short straight pieces along a curve, as their starts and ends."""
    points = np.array(line.points)
    samples = np.concatenate([BEZIER @ points[at : at + 4] for at in range(0, len(points) - 1, 3)])
    return samples[:-1], samples[1:]


def faults(scene):
    keys, places = list(boxes(scene)), np.array(list(boxes(scene).values())).reshape(-1, 4)
    low, high = places[:, :2] + 0.01, places[:, 2:] - 0.01
    found = []
    if (low < 0).any() or (high > (scene.width, scene.height)).any():
        found.append("a box is outside the picture")
    for index, key in enumerate(keys):
        touching = ((low[index] < high[:index]) & (low[:index] < high[index])).all(axis=1)
        found += [f"boxes {key} and {keys[other]} overlap" for other in np.flatnonzero(touching)]
    for key, line in wires(scene):
        starts, ends = segments(line)
        least, most = np.minimum(starts, ends), np.maximum(starts, ends)
        for index in np.flatnonzero(((least.min(axis=0) < high) & (low < most.max(axis=0))).all(axis=1)):
            if ((least < high[index]) & (low[index] < most)).all(axis=1).any():
                found.append(f"the wire from {key} crosses box {keys[index]}")
    return found


def connections(scene):
    """The pairs of boxes that an unbroken line joins, from the bottom edge of one to the top edge of the other."""
    places, joined, lines = boxes(scene), set(), {}
    for key, line in wires(scene):
        lines.setdefault(key, []).append(line)
    for key, parts in lines.items():
        left, _, right, bottom = places[key]
        reached = [((left + right) / 2, bottom, bottom)]  # upright stretches, from which another line may go on
        for line in sorted(parts, key=lambda line: line.points[0][1]):
            x, y = line.points[0]
            if any(abs(x - at) < 0.02 and top - 0.02 <= y <= end + 0.02 for at, top, end in reached):
                knots = line.points[::3]
                reached += [(b[0], a[1] if abs(a[0] - b[0]) < 0.02 else b[1], b[1]) for a, b in pairwise(knots)]
                x, y = knots[-1]
                joined |= {(key, k) for k, (x0, y0, x1, _) in places.items() if x0 < x < x1 and abs(y - y0) < 0.02}
    return joined
