"""The bundled trainers. Each runs as `python -m gen_sweep.algorithms.<name>`."""
