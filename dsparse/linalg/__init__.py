"""Norms and iterative solvers."""

from dsparse.array.norms import norm
from dsparse.linalg.conjugate_gradients import cg
from dsparse.linalg.decompositions import PCA, pca, svds
from dsparse.linalg.operator import aslinearoperator

__all__ = ["PCA", "aslinearoperator", "cg", "norm", "pca", "svds"]
