"""The stand-in for cupyx. See the one for CuPy."""
