def run(model, *arrays):
    """The model's outputs on the reference backend, as a list."""
    feed = {info.name: x for info, x in zip(model.inputs, arrays, strict=True)}
    return list(model.compile(backends=["reference"]).run(feed))
