"""scikit-learn."""

import numpy as np
import references
from jobs import COMPONENTS
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer

from peers.scipy_alone import answer, output, prepare  # noqa: F401


def tf_idf(d):
    return TfidfTransformer().fit_transform(d.A)


def pca(d):
    # On this input ARPACK is four times as fast as its other sparse solver, covariance_eigh.
    model = PCA(COMPONENTS, svd_solver="arpack", random_state=0)
    model.fit_transform(d.A)
    return model.explained_variance_


def read_libsvm(d):
    return load_svmlight_file(str(d.folder / "rows.svm"))[0]


def write_libsvm(d):
    dump_svmlight_file(d.few, np.ones(d.few.shape[0]), str(path := output(d, "theirs.svm")))
    return path


def text_job(d):
    return references.text_matching(d.folder / "text_matching" / "documents")[0].sum(axis=1)


def click_job(d):
    return np.linalg.norm(references.click_model(d.folder / "click_model" / "clicks-*.svm", 1e-6))
