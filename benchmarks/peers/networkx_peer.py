"""NetworkX."""

import references

from peers.scipy_alone import answer, prepare  # noqa: F401


def graph_job(d):
    return references.graph(d.folder / "graph" / "edges.tsv")
