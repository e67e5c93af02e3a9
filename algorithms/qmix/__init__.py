"""QMIX, VDN and IQL, with optional task decomposition. See docs/qmix.md."""
