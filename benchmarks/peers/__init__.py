"""One module for each contender.

``prepare`` turns an input into the contender's own type, and ``answer`` turns a result back into
NumPy or SciPy. Neither is timed. A job's function must leave its whole result in memory.
"""
