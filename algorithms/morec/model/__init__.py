"""The learned world: the dynamics ensemble, the dynamics reward, and their caches."""
