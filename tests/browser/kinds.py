"""A cell for every kind of view."""

SETUP = """
from tests.evaluation.made import digit_folder
from tests.graph_view import models
from tests.quantization.networks import spoilt_comparison
from tests.tokens.networks import vit
import pathlib, tempfile
model, digit = wb.samples.digit_classifier(), wb.samples.digits().images[7]
pipeline = wb.Pipeline(model, threads=1)
profile = pipeline.session.profile(pipeline.preprocess(digit).feeds, 3)
digits = tempfile.TemporaryDirectory()
digit_folder(pathlib.Path(digits.name, "digits"), 60)
tensor = np.arange(2 * 4 * 6 * 6, dtype="f4").reshape(2, 4, 6, 6)
"""

KINDS = {
    "graph": "model",
    "diff": "wb.diff(models.residual(1), models.residual(1, last='Sigmoid'))",
    "comparison": "spoilt_comparison()",
    "profile": "profile",
    "table": "profile.by_node()",
    "plan": "pipeline.session.plan",
    "prediction": "pipeline(digit)",
    "pipeline": "wb.show(pipeline)",
    "stream": "pipeline.stream(wb.samples.digits().images[:5])",
    "evaluation": "wb.evaluate(pipeline, pathlib.Path(digits.name, 'digits'))",
    "tensor": "wb.show(tensor, channel=1)",
    "layout": "wb.show(tensor, layout=True)",
    "loader": "wb.explore()",
    "explorer": "wb.explore(pipeline, digit)",
    "attention": "wb.explore(wb.Pipeline(vit(), backends=['reference'])).attention",
    "race": "wb.lessons.race({'sum': tensor.sum, 'largest': tensor.max})",
    "play": "wb.lessons.play(lambda size, kind: np.ones((size, 2), kind), size=[2, 3, 4], kind=['f4', 'i1'])",
    "convolution": "wb.lessons.convolution(digit)",
    "field": "wb.lessons.receptive_field(model, digit)",
    "passes": "wb.lessons.passes(model)",
}
