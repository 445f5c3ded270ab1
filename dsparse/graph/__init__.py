"""Partitioning, and the Dask tasks for maps, trees and shuffles."""
