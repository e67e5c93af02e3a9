"""The web page: one more view over the library. docs/web.md describes it."""
