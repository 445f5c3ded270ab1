"""scikit-learn."""

from jobs import COMPONENTS
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer

from peers.scipy_alone import answer, prepare  # noqa: F401


def tf_idf(d):
    return TfidfTransformer().fit_transform(d.A)


def pca(d):
    # For a few thousand columns this beats its other sparse solver, ARPACK.
    model = PCA(COMPONENTS, svd_solver="covariance_eigh")
    model.fit_transform(d.A)
    return model.explained_variance_
