"""The appendix of a paper: what each method ran with, on what, and at what cost."""
