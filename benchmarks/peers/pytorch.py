"""PyTorch's sparse CSR tensors, on its own threads."""

import warnings

import scipy.sparse as sp
import torch

from peers.scipy_alone import power_steps

warnings.filterwarnings("ignore", "Sparse")


def prepare(x):
    if not sp.issparse(x):
        return torch.from_numpy(x)
    return torch.sparse_csr_tensor(*map(torch.from_numpy, (x.indptr, x.indices, x.data)), x.shape)


def answer(x):
    if not torch.is_tensor(x):
        return x
    if x.layout == torch.strided:
        return x.numpy()
    return sp.csr_array(
        (x.values().numpy(), x.col_indices().numpy(), x.crow_indices().numpy()), shape=x.shape
    )


def pagerank(d):
    return power_steps(lambda x: (d.A @ torch.from_numpy(x)).numpy(), d.A.shape[0], "float32")


def on(a, values):
    return torch.sparse_csr_tensor(a.crow_indices(), a.col_indices(), values, a.shape)


def scale_columns(d):
    return on(d.A, d.v.index_select(0, d.A.col_indices()).mul_(d.A.values()))


def times_vector(d):
    return d.A @ d.v


def times_matrix(d):
    return d.A @ d.X


def sampled_product(d):
    return torch.sparse.sampled_addmm(d.A, d.Y, d.X.T, beta=0)


def product_gradients(d):
    """SciPy has the faster transposed product, and no sampled one."""
    return sampled_product(d), answer(d.A).T @ d.Y.numpy()


def add(d):
    return d.A + d.B
