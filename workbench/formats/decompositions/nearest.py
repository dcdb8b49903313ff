"""Nearest-neighbour resizing as TensorFlow and LiteRT have it."""

from workbench import ops


def tensorflow_nearest(*, align_corners: bool, half_pixel_centers: bool) -> ops.Resize:
    """For the height and width of an NCHW tensor."""
    if align_corners:
        return ops.Resize("nearest", "align_corners", "round_prefer_ceil", (2, 3), arithmetic="tensorflow")
    coordinates: ops.Coordinates = "tf_half_pixel_for_nn" if half_pixel_centers else "asymmetric"
    return ops.Resize("nearest", coordinates, "floor", (2, 3), arithmetic="tensorflow")
