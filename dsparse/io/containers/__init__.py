"""Matrices inside HDF5 files and Zarr folders that other programs wrote."""
