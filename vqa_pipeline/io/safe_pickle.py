"""Reading other projects' pickles as plain data. No code that a pickle names is ever run."""

import codecs
import io
import pickle
from collections import OrderedDict
from typing import Any

import numpy as np

from vqa_pipeline.errors import InputError

_NUMPY = {
    "multiarray": {
        "_reconstruct": np.zeros(0).__reduce__()[0],
        "scalar": np.float32(0).__reduce__()[0],
    },
    "numeric": {"_frombuffer": np.zeros(1).__reduce_ex__(5)[0]},
}
_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
} | {
    (f"numpy.{core}.{module}", name): function
    for core in ("core", "_core")
    for module, functions in _NUMPY.items()
    for name, function in functions.items()
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return _ALLOWED[module, name]


def load_plain(data: bytes, name: object) -> Any:
    """Built-in values and NumPy arrays, from a Python 2 or 3 pickle."""
    try:
        return _PlainUnpickler(io.BytesIO(data), encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"{name} cannot be read as plain data: {error}") from None
