from . import grad as grad, linalg as linalg
from .array.classes import (
    CSCArray as CSCArray,
    CSRArray as CSRArray,
    RowSparseArray as RowSparseArray,
    SparseArray as SparseArray,
)
from .array.construction import (
    asarray as asarray,
    csc_array as csc_array,
    csr_array as csr_array,
    from_delayed as from_delayed,
    row_sparse_array as row_sparse_array,
)
from .array.creation import (
    diags as diags,
    eye as eye,
    random as random,
    zeros as zeros,
    zeros_like as zeros_like,
)
from .array.diagonals import trace as trace, tril as tril, triu as triu
from .array.groups import GroupBy as GroupBy
from .array.joining import concatenate as concatenate, hstack as hstack, vstack as vstack
from .array.operators import (
    abs as abs,
    add as add,
    arcsin as arcsin,
    arcsinh as arcsinh,
    arctan as arctan,
    arctanh as arctanh,
    ceil as ceil,
    clip as clip,
    conj as conj,
    degrees as degrees,
    divide as divide,
    expm1 as expm1,
    fix as fix,
    floor as floor,
    log1p as log1p,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    negative as negative,
    power as power,
    radians as radians,
    relu as relu,
    rint as rint,
    round as round,
    sign as sign,
    sin as sin,
    sinh as sinh,
    sqrt as sqrt,
    square as square,
    subtract as subtract,
    tan as tan,
    tanh as tanh,
    trunc as trunc,
)
from .array.products import (
    matmul as matmul,
    matmul_topk as matmul_topk,
    sampled_matmul as sampled_matmul,
)
from .array.reductions import (
    all as all,
    any as any,
    argmax as argmax,
    argmin as argmin,
    count_nonzero as count_nonzero,
    getnnz as getnnz,
    max as max,
    mean as mean,
    min as min,
    norm as norm,
    std as std,
    sum as sum,
    var as var,
)
from .array.triplets import from_triplets as from_triplets
from .blocks import RowSparse as RowSparse
from .cluster.local import local_cluster as local_cluster
from .errors import FormatError as FormatError
from .io.anndata import read_anndata as read_anndata
from .io.libsvm import read_libsvm as read_libsvm
from .io.matrix_market import read_mtx as read_mtx
from .io.npz import load as load, save as save
from .io.store import read_zarr as read_zarr
from .io.tenx import read_10x as read_10x
from .io.triplets import read_triplets as read_triplets

__version__: str
