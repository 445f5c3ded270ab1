"""Expressions over row blocks: immutable nodes, result rules, rewrites and fusion."""
