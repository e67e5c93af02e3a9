"""Results to draw, and a look at what was drawn."""

import itertools
import json
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from gen_sweep.launcher.results.formats.figures.style import own_style


def write_csv(rows, name="scores.csv", header="method,task,seed,step,score"):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return name


def write_runs(curves):
    """Write each folder's values of `r`, at steps 10, 20 and so on. A dict is a whole row."""
    for folder, values in curves.items():
        rows = [value if isinstance(value, dict) else {"r": value} for value in values]
        lines = (json.dumps({"step": 10 * n} | row) + "\n" for n, row in enumerate(rows, 1))
        Path(folder).mkdir(parents=True)
        Path(folder, "log.jsonl").write_text("".join(lines))


class Drawn:
    """A figure as it was saved, and its caption."""

    def __init__(self, figure, caption):
        self.figure = figure
        self.caption = caption
        self.texts = [" ".join(a.get_text().split()) for a in figure.artists if type(a) is Text]

    def panel(self, title=""):
        return next(axes for axes in self.figure.axes if axes.get_label() == title)

    def line(self, name, title=""):
        [line] = [line for line in self.panel(title).lines if line.get_label() == name]
        return line

    def points(self, name, title=""):
        return tuple(list(map(float, each)) for each in self.line(name, title).get_data())

    def band(self, title="", number=0):
        """Return the lowest and the highest edge of a band at each place."""
        edges = {}
        for path in self.panel(title).collections[number].get_paths():
            for x, y in path.vertices:
                edges.setdefault(x, []).append(y)
        return [(min(ys), max(ys)) for _, ys in sorted(edges.items())]

    def faults(self):
        """Return each text that is tiny, is cut off, or lies on another text or on a panel."""
        with own_style():
            self.figure.set_dpi(300)
            renderer = FigureCanvasAgg(self.figure).get_renderer()
            texts = [artist for artist in self.figure.artists if type(artist) is Text]
            for axes in self.figure.axes:
                texts += axes.get_xticklabels() + axes.get_yticklabels()
            boxes = [(t.get_text(), t.get_window_extent(renderer).padded(-1)) for t in texts]
        faults = [("tiny", text.get_text()) for text in texts if text.get_fontsize() < 6.5]
        page = self.figure.bbox
        for name, box in boxes:
            if not (page.contains(box.x0, box.y0) and page.contains(box.x1, box.y1)):
                faults.append(("cut off", name))
        boxes += [("a panel", axes.bbox) for axes in self.figure.axes]
        for (first, one), (second, other) in itertools.combinations(boxes, 2):
            if one.overlaps(other):
                faults.append((first, second))
        return faults
