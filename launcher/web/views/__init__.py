"""The data of each view of the page. The module of the same name in static/views draws it."""
