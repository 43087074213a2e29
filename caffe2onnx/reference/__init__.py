"""Caffe's forward pass in NumPy, written from Caffe's definitions. It shares no arithmetic with the converters."""

import importlib
import pkgutil

from caffe2onnx.reference.running import forward

__all__ = ["forward"]

# Importing a family registers its layers.
for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
