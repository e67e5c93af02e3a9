"""The file formats that metrics are read from.

Every module in this package is a format, and is found by being here. It defines:

RANK: int             The lowest is asked first, and wins among files that agree.
recognises(head)      Return whether a file's first bytes are of this format.
read(paths, query)    Yield the `Series` of one metric in such files.
names(path)           Return the names of the metrics in one such file.

A format whose files grow may also show where a resumed job went back to, by defining:

spans(path, query)    Return a `SpanCollector` that has taken the steps of one such file.

A format whose files grow reads them with a `Parser`, through `following.follow`.
"""
