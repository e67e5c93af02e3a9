"""Which gen-sweep this is."""


def version() -> str:
    import importlib.metadata  # slow to import

    return importlib.metadata.version("gen-sweep")
