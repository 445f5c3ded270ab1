"""Large sparse arrays for Dask. The public names are listed in ``__init__.pyi``."""

import lazy_loader

__version__ = "0.1.2"

# Dask and Numba take two seconds to import, which `dsparse --help` should not pay.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
