"""LIBSVM (svmlight) files."""

from dsparse.io.libsvm.reading import read_libsvm
from dsparse.io.libsvm.writing import to_libsvm

__all__ = ["read_libsvm", "to_libsvm"]
