"""A bundle: all that rebuilds a study's outputs elsewhere, with nothing that names its authors."""
