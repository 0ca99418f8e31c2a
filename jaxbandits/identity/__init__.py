"""What a run is known by: built-in parts by their names, and the user's JAX code by its trace."""
