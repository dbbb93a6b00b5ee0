import pytest

from agent.languages import language_of
from agent.symbols.changes import Outline
from agent.symbols.expressions import references
from agent.symbols.grammars import DEFINITIONS
from agent.symbols.parsing import Parser
from agent.symbols.readers.names import names_in
from tests.agent.harness import diff_of

# Line 1 defines `total`, line 2 calls it, and line 3 has the word only in a comment and a string.
SAMPLES = {
    "a.py": ("def total(): pass", "def pay(): return é.total()", "x = 'total()'  # total()", "total"),
    "a.js": ("class Cart { total() {} }", "cart?.total();", "'total()'; // total()", "Cart.total"),
    "b.js": ("exports.total = function () {};", "cart.total();", "`total()`; // total()", "total"),
    "a.ts": ("export const total = <T>(a: T) => 1;", "total<number>(1);", "'total()'; // total()", "total"),
    "a.tsx": ("class Cart { total = () => 1; }", "const a = <b c={d.total()} />;", "// total()", "Cart.total"),
    "a.go": ("package a; func (c *Cart) total() {}", "func pay() { c.total() }", 'var s = "total()"', "total"),
    "a.java": ("class Cart { int total() { return 1; }", "void pay() { a.total(); }", "} // total()", "Cart.total"),
    "a.kt": ("fun total(): Int = 1", "fun pay() = cart.total()", 'val s = "total()" // total()', "total"),
    "a.scala": ("object Cart { def total(): Int = 1", "def pay() = total()", "} // total()", "Cart.total"),
    "a.rs": ("impl Cart { fn total() {} }", "fn pay() { Cart::total(); }", "// total()", "Cart.total"),
    "a.rb": ("class Cart; def total; end; end", "cart.total", "'total()' # total()", "Cart.total"),
    "a.cs": ("class Cart { int total() => 1;", "void Pay() { a.total(); }", "} // total()", "Cart.total"),
    "a.c": ("static int *total(void) { return 0; }", "void pay(void) { total(); }", "/* total() */", "total"),
    "a.cpp": ("int &Cart::total() { return n; }", "void pay() { cart->total(); }", "// total()", "total"),
    "a.php": ("<?php class Cart { function total() {} }", "$cart->total();", "$total; // total()", "Cart.total"),
    "a.swift": ("class Cart { func total() {} }", "func pay() { cart.total() }", "// total()", "Cart.total"),
    "a.sh": ("total() { :; }", "total 1", "echo total # total", "total"),
}


@pytest.mark.parametrize("path", SAMPLES)
def test_a_definition_and_its_call_are_found_and_prose_is_not(path):
    *lines, full_name = SAMPLES[path]
    file = Parser().parse(path, "\n".join(lines) + "\n", ["total"])
    found = [(each.full_name, each.kind, each.name_line) for each in file.definitions if each.name == "total"]
    assert found == [(full_name, "function", 1)]
    assert file.uses == [("total", 2, True)]


@pytest.mark.parametrize("path", SAMPLES)
def test_each_language_gives_its_names_and_what_a_line_calls(path):
    text, parser = "\n".join(SAMPLES[path][:3]) + "\n", Parser()
    assert ("total", "function", 1) in [each[:3] for each in parser.run(names_in, path, text).all()]
    assert "total" in [each.name for each in parser.run(references, path, text, (), {2}) if each.is_call]


def test_every_grammar_has_a_sample():
    assert {language_of(path) for path in SAMPLES} == set(DEFINITIONS)


def test_a_file_that_no_parser_reads_has_no_symbols():
    assert [Parser().parse(path, "total: 1") for path in ("a.txt", "a.yml", "Makefile")] == [None] * 3


BEFORE = """\
LIMIT = 3

class Cart:
    def __init__(self):
        self.items = []

    @cache
    def total(self):
        def price(item):
            return item.price
        return sum(map(price, self.items))

def pay(cart):
    check(cart)
    return cart.total()
"""


@pytest.mark.parametrize(
    ("old", "new", "changed", "enclosing"),
    [
        ("item.price", "item.cost", [("total", "changed")], ["Cart.total.price"]),
        ("@cache", "@property", [("total", "changed")], ["Cart.total"]),
        ("pay(cart)", "pay(cart, card)", [("pay", "first line changed")], ["pay"]),
        ("    check(cart)\n", "", [("pay", "changed")], ["pay"]),
        ("def pay", "def settle", [("pay", "removed or renamed"), ("settle", "added")], ["settle", "pay"]),
        ("= []", "= {}", [("Cart", "changed")], ["Cart.__init__"]),
        ("LIMIT = 3", "LIMIT = 4", [("LIMIT", "changed")], []),
        ("LIMIT = 3", "def new():\n    pass", [("LIMIT", "removed or renamed"), ("new", "added")], ["new"]),
    ],
)
def test_a_diff_is_traced_to_the_functions_that_it_changes(old, new, changed, enclosing):
    after = BEFORE.replace(old, new)
    (file,) = diff_of({"a.py": after}, {"a.py": BEFORE})
    outline, lines = Outline(file, after, Parser()), list(file.lines())
    assert [(each.called_as, each.change) for each in outline.changed(lines)] == changed
    assert outline.enclosing(lines) == enclosing
