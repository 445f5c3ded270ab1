"""What the tests of the text readers share."""

import json

import dask
import numpy as np


def spans_of(size):
    """Make readers cut files into ranges of this many bytes."""
    return dask.config.set({"array.chunk-size": size})


def expected_files(shared_data, prefix):
    known = json.loads((shared_data / "expected.json").read_text())
    found = [(shared_data / name, x) for name, x in known.items() if name.startswith(prefix)]
    assert len(found) == len(list((shared_data / prefix).iterdir()))
    return found


def assert_expected(a, expected):
    a.check_format()
    whole = a.compute()
    assert whole.dtype == a.dtype and list(whole.shape) == expected["shape"]
    assert whole.count_nonzero() == expected["nnz"]
    data, scale = whole.data.astype(complex), np.nan_to_num(float(expected["abs_sum"]), posinf=1)
    with np.errstate(invalid="ignore"):
        found = [
            data.sum(),
            whole.diagonal().astype(complex).sum(),
            np.sqrt((abs(data) ** 2).sum()),
        ]
    known = [complex(*map(float, expected[key])) for key in ("sum", "trace")]
    np.testing.assert_allclose(
        found, [*known, float(expected["frobenius"])], atol=1e-12 * scale, rtol=0
    )
