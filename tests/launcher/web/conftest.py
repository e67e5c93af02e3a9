"""All the tests of the web page share one project and one server, since each is slow to start."""

import pytest
from support.lab import Lab
from support.web import Page, make_project


@pytest.fixture(scope="session")
def page(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("web"))
    try:
        page = Page(lab, *make_project(lab))
        yield page
        page.close()
    finally:
        lab.close()
