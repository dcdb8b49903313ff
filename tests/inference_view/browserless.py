"""What the browser would send to a widget."""

import io

import numpy as np
import PIL.Image

from tests.vision.made import onnx_model


def send(widget, event, *buffers, **details):
    """Give the error that the widget then shows."""
    widget._handle_custom_msg({"event": event, "details": details}, list(map(memoryview, buffers)))
    return widget._error


def upload(widget, files):
    """Offer files by name, and answer each request for a piece. Give the error that the widget then shows."""
    requests, contents = [], list(files.values())
    widget.send = requests.append
    send(widget, "offer", token="t", names=list(files), sizes=list(map(len, contents)))
    while requests:
        wanted = requests.pop()
        send(widget, "piece", contents[wanted["file"]][wanted["start"] : wanted["end"]], token="t", file=wanted["file"])
    return widget._error


def png(pixels):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def plain(colour, size=(16, 16)):
    return np.full((*size, 3), colour, np.uint8)


def colour_classifier(shape=(1, 3, 16, 16)):
    """Its three logits are the means of its input's channels."""
    nodes = [("GlobalAveragePool", "x", "means", {}), ("Flatten", "means", "y", {})]
    return onnx_model(nodes, {"x": shape}, ["y"])
