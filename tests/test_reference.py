"""help() is a reference: public functions list their arguments, examples run, and released names stay."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import samgep

PACKAGES = [samgep, *(getattr(samgep, name) for name in samgep._SUBMODULES)]
PUBLIC = {getattr(package, name) for package in PACKAGES for name in package.__all__ if not name.isupper()}
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(Path(samgep.__file__).parents[1]).with_suffix("").parts)
    for path in Path(samgep.__file__).parent.rglob("*.py")
    if ">>>" in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    failed, tried = doctest.testmod(import_module(module), optionflags=options)
    assert tried and not failed


def test_public_functions_explain_each_argument_and_their_result():
    lacking = {}
    for function in filter(inspect.isfunction, PUBLIC):
        text, signature = inspect.getdoc(function) or "", inspect.signature(function)
        wanted = [*signature.parameters, *(["Returns"] if signature.return_annotation is not None else [])]
        if absent := [name for name in wanted if not re.search(rf"^[ *\w,]*\b{name}\b[ \w,]*:", text, re.M)]:
            lacking[f"{function.__module__}.{function.__name__}"] = absent
    assert not lacking


def test_every_released_name_is_still_there():
    lost = []
    for name in Path(__file__).with_name("released-names.txt").read_text().split():
        try:
            pkgutil.resolve_name(name)
        except AttributeError:
            lost.append(name)
    assert not lost
