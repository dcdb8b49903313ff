"""A widget's connection to the browser, which opens late and does not keep the widget alive.

ipywidgets opens a comm for every widget that is made, and then holds the widget for ever, with its model and tensors.
"""

import weakref
from typing import Any
from uuid import uuid4

import traitlets
from anywidget import AnyWidget
from ipywidgets.widgets.widget import _instances


class Connected(AnyWidget):
    """The comm opens when the widget is first displayed or put in another, so its first state is whole.

    The widget lives for as long as something refers to it. `notebook.py` does so while a cell shows it.
    """

    _id = traitlets.Unicode().tag(sync=True)  # by which static/kernel.js finds the widget's own model

    comm: Any
    _is_closed = False

    def __init__(self, **traits: Any) -> None:
        name = uuid4().hex
        super().__init__(model_id=name, _id=name, **traits)

    def open(self) -> None:
        """ipywidgets calls this as the widget is made, which is too soon."""

    @property
    def model_id(self) -> str:
        """The name by which a page refers to the widget. Asking for it opens the comm."""
        if self.comm is None and not self._is_closed:
            super().open()
            self._own_layout = self.layout
            reference = weakref.ref(self)
            comm: Any = self.comm
            comm.on_msg(lambda message: (widget := reference()) and widget._handle_msg(message))
            _instances[self._id] = weakref.proxy(self)
        return self._id

    def close(self) -> None:
        self._is_closed = True
        was_open = self.comm is not None
        super().close()
        if was_open:
            self._own_layout.close()
