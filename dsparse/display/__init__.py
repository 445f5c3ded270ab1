"""Pictures of arrays: the notebook view and density images."""
