"""Solve a Poisson problem by conjugate gradients.

The path is a Matrix Market file of a symmetric positive definite matrix. The load is all ones.
"""

import numpy as np
from common import command_line

import dsparse as ds


def laplacian(side):
    """The seven-point Laplacian on a cube that is held at zero outside."""
    nodes = side**3
    diagonals, offsets = [6.0], [0]
    for stride in (1, side, side**2):
        inside = np.arange(nodes - stride) // stride % side < side - 1
        diagonals += [-1.0 * inside] * 2
        offsets += [stride, -stride]
    return ds.diags(diagonals, offsets=offsets, shape=(nodes, nodes))


def make_data(folder, side=64):
    laplacian(side).to_mtx(folder / "laplacian.mtx")
    return folder / "laplacian.mtx"


def solve(matrix, rtol=1e-8):
    solution, info = ds.linalg.cg(matrix, np.ones(len(matrix)), rtol=rtol, M="jacobi")
    if info:
        raise SystemExit(f"conjugate gradients did not converge (info {info})")
    return solution


if __name__ == "__main__":
    with command_line(__doc__, make_data) as (path, output):
        matrix = ds.read_mtx(path).persist()
        solution = solve(matrix)
        np.save(output / "solution.npy", solution.compute())
        residual = float(abs(matrix @ solution - 1).max())
        print(
            f"{len(matrix):,} unknowns, peak {float(solution.max()):.4f}, residual {residual:.1e}"
        )
