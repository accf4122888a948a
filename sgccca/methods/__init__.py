"""Association methods. Each lives in the module that bears its name."""

from sgccca.methods.base import Examples, Method
from sgccca.methods.building import build_method, method_class

__all__ = ["Examples", "Method", "build_method", "method_class"]
