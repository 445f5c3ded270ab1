"""The public classes and functions. They check arguments and build expressions."""
