"""Every argument of a public class or constructor function is documented."""

import inspect
import re

import pytest

import jaxbandits as jb

PACKAGES = jb.actions, jb.contexts, jb.estimators, jb.learners, jb.losses, jb.instances, jb.data
PACKAGES += jb.costs, jb.feedback, jb.metrics
PUBLIC = {
    f"{package.__name__.removeprefix('jaxbandits.')}.{name}": getattr(package, name)
    for package in PACKAGES
    for name in package.__all__
    if not inspect.isabstract(getattr(package, name))
}


@pytest.mark.parametrize("name", sorted(PUBLIC))
def test_each_argument_has_an_entry_in_the_docstring(name):
    entries = re.findall(r"^ +\*{0,2}(\w+): \S", PUBLIC[name].__doc__, re.MULTILINE)
    assert [one for one in inspect.signature(PUBLIC[name]).parameters if one not in entries] == []
