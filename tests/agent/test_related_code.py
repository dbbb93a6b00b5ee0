"""The code that the first message gives unasked: whole functions, definitions, readers, tests and callers."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.context import RunContext
from agent.contract import Brief, LastRead, ModelSettings, Run
from agent.diff.parse import parse_diff
from agent.files.plan import make_plan
from agent.llm.capacity import SMALLEST_CONTEXT, capacity_of
from agent.llm.prompts import HEADINGS
from agent.opening import opening_message
from agent.search import lookup
from agent.symbols.resolving import Resolver
from agent.tools.reading import read
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.mirror.workspace import MirrorWorkspace
from tests.agent.harness import AWS_KEY, Files, brief_of, diff_of
from tests.support.git_repo import GitRepo

MODEL = ModelSettings("gemini")


@pytest.fixture
def changed(tmp_path):
    """Gives the context of a review of `change` on top of `base`."""

    def make(base, change, model=MODEL, **fields):
        repo = GitRepo(tmp_path / "app", base)
        head = repo.commit("change", change, parent="main")
        brief = Brief("Change", "", parse_diff(repo.run("diff", "main", head).decode()), **fields)
        workspace = MirrorWorkspace(repo.host, CommitReader("app", repo.url), None, head=head, base=head)
        return RunContext(Run(lambda: brief, workspace, model, lambda: None, mirror=workspace))

    return make


def unmirrored(head, base, **fields):
    brief = brief_of(head, base, **fields)
    return RunContext(Run(lambda: brief, Files(head, base), MODEL, lambda: None))


def sections(context, only=None):
    plan = make_plan(context.brief, context.skipped, capacity_of(context.model).part_chars, only)
    titled = dict(
        each.partition("\n")[::2] for each in re.split("(?m)^## ", opening_message(context, plan.parts, 0, []))
    )
    return {key: titled.get(heading, "").strip() for key, heading in HEADINGS.items()}


def numbers_in(text):
    return sorted({int(number) for number in re.findall(r"(?m)^(\d+) [ +~]", text)})


def marked(files, mark):
    return {(path, n) for path, text in files.items() for n, line in enumerate(text.split("\n"), 1) if mark in line}


def lines_in(section):
    blocks = re.split(r"(?m)^### (.+)$", section)
    pairs = zip(blocks[1::2], blocks[2::2], strict=True)
    return {(path, int(number)) for path, block in pairs for number in re.findall(r"(?m)^(\d+) ", block)}


def rows_in(section):
    rows = re.findall(r"(?m)^- (\S+?):(\d+(?:, \d+)*)", section)
    return {(path, int(number)) for path, numbers in rows for number in numbers.split(", ")}


def function(name, length):
    return f"def {name}():\n" + "".join(f"    {name}_{number} = 1\n" for number in range(2, length + 1))


LICENSED = "# Licence\n" * 5 + function("above", 5) + function("middle", 60) + function("below", 5)


@pytest.mark.parametrize(
    ("path", "text", "old", "new", "wanted"),
    [
        ("a.py", LICENSED, "middle_30 = 1", "middle_30 = 2", range(11, 71)),
        ("a.py", LICENSED, "    middle_60 = 1\n", "", range(11, 73)),
        ("a.py", LICENSED, function("above", 5), "", range(3, 9)),
        ("a.py", function("f", 400), "f_200 = 1", "f_200 = 2", [*range(1, 6), *range(179, 221)]),
        ("a.txt", function("f", 400), "f_200 = 1", "f_200 = 2", range(189, 211)),
        ("a.js", "a();\nit('adds', () => {\n" + "  b();\n" * 9 + "  c();\n});\n", "c()", "d()", range(2, 14)),
    ],
    ids=["edit", "removal", "removed neighbour", "huge", "no parser", "callback"],
)
def test_a_changed_function_is_shown_whole_and_its_neighbours_are_not(path, text, old, new, wanted):
    context = unmirrored({path: text.replace(old, new)}, {path: text})
    assert numbers_in(sections(context)["diff"]) == list(wanted)


@pytest.mark.parametrize(
    "base", [{}, {"a.py": LICENSED.replace("middle_50 = 1", "pass")[10:]}], ids=["added", "edited"]
)
def test_after_a_push_the_whole_function_is_read_with_what_only_its_new_lines_call(base):
    before = LICENSED.replace("middle_10 = 1", "below()")
    last = LastRead("c0ffee00", MODEL.name, "", diff_of({"a.py": before}, base), ())
    context = unmirrored({"a.py": before.replace("middle_30 = 1", "above()")}, base, last_read=last)
    given = sections(context, context.rereading.to_read([0], ()))
    assert numbers_in(given["diff"]) == list(range(11, 71))
    assert lines_in(given["definitions"]) == {("a.py", number) for number in range(6, 11)}


# The file `new` is added. It needs the lines marked WANTED, and none of those marked OTHER.
NEEDS = {
    "python": {
        "src/shop/__init__.py": "from .prices import *\nfrom shop.carts import Cart as Basket\n",
        "src/shop/prices.py": "RATE = 2  # WANTED\ndef total(): ...  # WANTED\ndef tax(): ...  # WANTED\n",
        "src/shop/base.py": "class Base:\n    def save(self): ...  # WANTED\n    def load(self): ...  # WANTED\n",
        "src/shop/items.py": (
            "class Item:\n    def get(self): ...  # WANTED\n    def copy(self): ...  # WANTED\n"
            "    def pop(self): ...  # WANTED\n    def keys(self): ...  # OTHER\n"
            "    def weigh(self): ...  # WANTED\n"
        ),
        "src/shop/carts.py": (
            "from . import base, items\nclass Cart(base.Base):\n"
            "    def __init__(self, all: list[items.Item]):  # WANTED\n        self.all = all\n"
            "    def first(self) -> 'items.Item | None': ...  # WANTED\n"
            "    @property\n    def last(self): return items.Item()\n"
        ),
        "other/prices.py": "def total(): ...  # OTHER\nclass B:\n    def save(self): ...  # OTHER\n",
        "app/new.py": (
            "import shop.prices as p\nfrom shop import Basket, total as add\nclass Mine(Basket):\n"
            "    def run(self, unknown):\n        cart = Basket([])\n        cart.save(), self.load(), add(), p.tax()\n"
            "        cart.first().get(), cart.last.copy(), [each.pop() for each in cart.all], p.RATE\n"
            "        unknown.keys(), unknown.weigh()\n"
        ),
    },
    "typescript": {
        "tsconfig.json": '{ // A comment\n"compilerOptions": {"paths": {"#lib/*": ["lib/*"]}}}',
        "packages/money/package.json": '{"name": "@shop/money"}',
        "packages/money/src/index.ts": "export default function round() {} // WANTED\n",
        "lib/index.ts": "export * from './cart.js';\nexport { tax as vat } from './tax';\n",
        "lib/tax.ts": "export const tax = () => 1; // WANTED\nexport function total() {} // OTHER\n",
        "lib/old.js": "function parse() {} // WANTED\nmodule.exports = { parse };\n",
        "lib/item.ts": (
            "export interface Item {\n  get(): void; // WANTED\n  set(): void; // WANTED\n  has(): void; // WANTED\n"
            "  keys(): void; // OTHER\n}\n"
        ),
        "lib/cart.ts": (
            "import type { Item } from './item';\nclass Base {\n  total() {} // WANTED\n}\n"
            "export class Cart extends Base {\n  constructor(public items: Item[]) {} // WANTED\n"
            "  async first(): Promise<Item> {} // WANTED\n  visit(f: (item: Item) => void) {} // WANTED\n}\n"
        ),
        "app/new.tsx": (
            "import round from '@shop/money';\nimport * as lib from '#lib/index';\n"
            "const { parse } = require('../lib/old');\nasync function run() {\n  const cart = new lib.Cart([]);\n"
            "  cart.total(); lib.vat(); round(); parse(); (await cart.first()).get(); Object.keys(cart);\n"
            "  cart.items.map((each) => each.set()); cart.visit((each) => each.has());\n}\n"
        ),
    },
    "go": {
        "go.mod": "module example.com/shop\n",
        "cart/cart.go": (
            "package cart\ntype base struct{}\ntype Cart struct {\n\t*base\n\tItems map[string]Item\n}\n"
            "func New() (*Cart, error) {} // WANTED\n"
        ),
        "cart/more.go": (
            "package cart\nfunc (b *base) Close() {} // WANTED\nfunc (i Item) Close() {} // OTHER\n"
            "func (i Item) Name() {} // WANTED\ntype Item struct{}\n"
        ),
        "errors/errors.go": "package errors\nfunc New() {} // OTHER\nfunc helper() {} // OTHER\n",
        "app/helper.go": "package app\nfunc helper() {} // WANTED\n",
        "app/new.go": (
            'package app\nimport (\n\t"errors"\n\t"example.com/shop/cart"\n)\nfunc run() {\n\tcart, _ := cart.New()\n'
            "\tcart.Close()\n\tfor _, item := range cart.Items { item.Name() }\n\thelper()\n\terrors.New()\n}\n"
        ),
    },
    "java": {
        "a/Cart.java": "class Cart {\n  int total() { return 1; } // WANTED\n}\n",
        "b/Bill.java": "class Bill {\n  int total() { return 1; } // OTHER\n}\n",
        "c/new.java": "class Pay { int pay(Cart cart) { return cart.total(); } }\n",
    },
}


@pytest.mark.parametrize("language", NEEDS)
def test_the_definitions_that_new_lines_use_are_shown_and_their_namesakes_are_not(changed, language):
    files = NEEDS[language]
    new = {path: text for path, text in files.items() if "/new." in path}
    context = changed({path: text for path, text in files.items() if path not in new}, new)
    shown = lines_in(sections(context)["definitions"])
    assert marked(files, "WANTED") - shown == set()
    if language != "typescript":  # There a small interface is shown whole.
        assert marked(files, "OTHER") & shown == set()
    assert ("lib/tax.ts", 2) not in shown


# The line with EDIT is changed. The lines marked REAL call that function, and no others do.
CALLS = {
    "python": {
        "carts.py": (
            "class Base:\n    def apply(self): ...\n    def run(self): self.apply()  # REAL\n"
            "class Twin(Base):\n    def run(self): self.apply(), super().apply()\n"
            "class Cart(Base):\n    def apply(self): EDIT\nclass Bill:\n    def apply(self): ...\n"
        ),
        "pay.py": (
            "from carts import Bill, Cart as C\ndef pay(cart: C, bill: Bill):\n    cart.apply()  # REAL\n"
            "    bill.apply()\n    apply()\n"
        ),
        "frames.py": "import pandas\npandas.apply()\n",
    },
    "javascript": {
        "lib/total.js": "export default function total() { EDIT }\n",
        "lib/index.js": "export { default as total } from './total';\n",
        "a.js": "import sum from './lib/total';\nsum(); // REAL\n",
        "b.ts": "import { total as add } from './lib';\nadd(); // REAL\nfunction f(add) { add(); }\n",
        "c.js": "import { total } from 'library';\ntotal();\n",
    },
    "go": {
        "go.mod": "module example.com/shop\n",
        "a.go": "package shop\ntype A struct{}\ntype B struct{}\nfunc (a A) Run() { EDIT }\nfunc (b B) Run() {}\n",
        "cmd/b.go": (
            'package main\nimport "example.com/shop"\ntype runner interface{ Run() }\n'
            "func f(a *shop.A, b shop.B, r runner) {\n\ta.Run() // REAL\n\tb.Run()\n\tr.Run() // REAL\n}\n"
        ),
    },
    "ruby": {
        "lib/cart.rb": "class Cart\n  def total() EDIT end\nend\n",
        "lib/bill.rb": "class Bill\n  def total() 1 end\nend\n",
        "app/a.rb": "Cart.new.total # REAL\n",
        "app/b.rb": "Bill.new.total\n",
    },
}


@pytest.mark.parametrize("language", CALLS)
def test_only_the_callers_that_can_reach_a_function_are_listed(changed, language):
    files = CALLS[language]
    context = changed(files, {path: text.replace("EDIT", "DONE") for path, text in files.items() if "EDIT" in text})
    assert rows_in(sections(context)["callers"]) == marked(files, "REAL")


def test_what_still_uses_a_removed_method_or_a_changed_constructor_is_listed(changed):
    cart = "class Cart:\n    def __init__(self): ...\n    def total(self): ...\n"
    pay = "from cart import Cart\ncart = Cart()\ncart.total()\nclass Big(Cart):\n    def f(self): super().__init__()\n"
    context = changed({"cart.py": cart, "pay.py": pay}, {"cart.py": "class Cart:\n    def __init__(self, a): ...\n"})
    assert sections(context)["callers"] == (
        "Cart.total in cart.py (removed or renamed):\n- pay.py:3: cart.total()\n"
        "Cart.__init__ in cart.py (first line changed):\n- pay.py:2, 5: cart = Cart()"
    )


def test_a_changed_constants_readers_and_a_changed_functions_tests_are_shown(changed):
    prices = "LIMIT = 1\ndef total(): return 1\ndef tax(): return 1\n"
    base = {
        "prices.py": prices,
        "pay.py": "import prices\nprint(prices.LIMIT)\n",
        "tests/test_prices.py": "",
        "other.py": "LIMIT = 5\nprint(LIMIT)\n",
        "tests/test_a.py": "from prices import total\ndef test_b(): ...\ndef test_a():\n    assert total() == 1\n",
    }
    given = sections(changed(base, {"prices.py": prices.replace("1", "2")}))
    assert given["readers"] == "LIMIT in prices.py (changed):\n- pay.py:2: print(prices.LIMIT)"
    assert given["tests"] == (
        "No test was found that calls directly: tax\nSee also: tests/test_prices.py\n"
        "### tests/test_a.py\n3 def test_a():\n4     assert total() == 1"
    )


@pytest.mark.parametrize("test", ["tests/a.py", "specs/a.py", "fixtures/a.py", "App.Tests/a.py", "a_test.py"])
def test_only_tests_are_searched_for_an_added_function(changed, monkeypatch, test):
    found, search = [], CommitReader.files_naming
    monkeypatch.setattr(CommitReader, "files_naming", lambda *given: found.append(search(*given)) or found[-1])
    base = dict.fromkeys([test, "pay.py"], "import prices\nprices.tax()\n")
    assert (test, 2) in lines_in(sections(changed(base, {"prices.py": "def tax(): return 1\n"}))["tests"])
    assert found == [{"tax": [test]}]


def test_a_caller_that_is_saved_as_utf_16_is_listed(changed):
    base = {"prices.py": "def tax(): return 1\n", "pay.py": "import prices\r\nprices.tax()\r\n".encode("utf-16")}
    assert "pay.py:2: prices.tax()" in sections(changed(base, {"prices.py": "def tax(): return 2\n"}))["callers"]


def test_a_test_is_not_guessed_to_call_an_added_method_that_has_a_namesake_elsewhere(changed):
    method = "class {}:\n    def tax(self): return 1\n"
    base = {"tests/test_a.py": "def test_a(order): order.tax()\n", "orders.py": method.format("Order")}
    given = sections(changed(base, {"carts.py": method.format("Cart")}))
    assert given["tests"] == "No test was found that calls directly: Cart.tax"


def test_a_moved_file_is_followed_to_its_new_path_and_its_old_importers_are_listed(changed):
    base = {"a.py": function("f", 9), "b.py": "def g(): ...\n", "old.py": "import a\na.f()\n"}
    moved = {"a.py": None, "b.py": None, "x.py": base["a.py"] + "    import y; y.g()\n", "y.py": base["b.py"]}
    given = sections(changed(base, moved))
    assert given["definitions"] == "### y.py\n1 def g(): ..."
    assert given["callers"] == "f in x.py (changed):\n- old.py:2: a.f()"


def test_related_code_is_redacted_and_never_from_a_skipped_file(changed):
    base = {
        "keys.py": f"def key():\n    return '{AWS_KEY}'\n",
        "private/a.py": "from app import run\ndef hush(): run()\n",
        "private/test_a.py": "from app import run\ndef test_hush(): run()\n",
        "vendor/b.py": "from app import run\ndef lent(): run()\n",
        "app.py": "import keys, private.a, vendor.b\ndef run():\n    pass\n",
    }
    change = {"app.py": base["app.py"].replace("pass", "keys.key(), private.a.hush(), vendor.b.lent()")}
    given = sections(changed(base, change, ignore="private/"))
    assert given["definitions"] == "### keys.py\n1 def key():\n2     return '[redacted]'"
    assert given["callers"] == "run in app.py (changed): none found"
    assert given["tests"] == "No test was found that calls directly: run"


def test_in_a_small_context_definitions_are_cut_to_their_signatures_and_the_rest_are_counted(changed):
    names = [f"function_number_{number}" for number in range(150)]
    small = ModelSettings("ollama:small", context_tokens=SMALLEST_CONTEXT)
    new = "from many import *\n" + "".join(f"{name}()\n" for name in names)
    context = changed({"many.py": "".join(function(name, 4) for name in names)}, {"new.py": new}, small)
    given = sections(context)["definitions"]
    assert len(given) <= capacity_of(small).part_chars * 0.35
    assert given.startswith("### many.py\n1 def function_number_0():\n…\n5 def function_number_1():\n…\n")
    assert given.endswith(f"Not shown: {150 - given.count(' def ')} more; use find_symbol.")


def test_with_no_mirror_only_changed_files_are_used_whatever_the_tools_have_read():
    base = {"a.py": function("far", 2) + function("f", 20), "b.py": "def other(): ...\n"}
    head = base | {"a.py": base["a.py"] + "    pass\n", "c.py": "import a, b\na.far(), a.f(), b.other()\n"}
    context = unmirrored(head, base)
    given = sections(context)
    assert given["definitions"] == "### a.py\n1 def far():\n2     far_2 = 1"
    assert given["callers"] == "f in a.py (changed):\n- c.py:2"
    assert given["tests"] == "No test among the changed files calls directly: f"
    assert "def other" in read(context, [], "read_file", {"path": "b.py"})
    assert sections(context) == given


def test_files_past_the_limit_are_counted_and_each_thread_gets_the_same_text(changed, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_FILES", 3)
    base = {"a.py": "def f(): return 1\n"} | {f"use{number}.py": "import a\na.f()\n" for number in range(5)}
    context = changed(base, {"a.py": "def f(): return 2\n"})
    with ThreadPoolExecutor(3) as pool:
        texts = {each["callers"] for each in pool.map(sections, [context] * 3)}
    rows = "- use0.py:2: a.f()\n- use1.py:2: a.f()\n- and up to 3 more files; use find_symbol"
    assert texts == {f"f in a.py (first line changed):\n{rows}"}


def test_names_that_lead_in_circles_or_very_far_end_the_search_for_them():
    chain = "".join(f"v{number + 1} = v{number}.next\n" for number in range(600))
    base = {"a.py": f"from b import x\nclass A(A): ...\n{chain}", "b.py": "from a import x\n"}
    head = {"a.py": base["a.py"] + "x(), v600.run(), A().run(), b.real()\n", "b.py": base["b.py"] + "pass\n"}
    assert lines_in(sections(unmirrored(head, base))["definitions"]) == {("a.py", 2)}


def test_the_search_tools_honour_a_type_a_path_and_whole_words(changed):
    base = {
        "m.py": "class A:\n    def get_id(self): ...\nclass B:\n    def get_id(self): ...\n",
        "use.py": "from m import A, B\nA().get_id()\nB().get_id()\nforget_ids = 1\n",
        "m.go": "package m\nfunc (a *A) Id() {}\nfunc (b B) Id() {}\n",
    }
    context = changed(base, {"a.txt": "a\n"})

    def ask(tool, **arguments):
        return read(context, [], tool, arguments)

    defined = "A.get_id is defined in m.py, lines 2-2:\n2     def get_id(self): ...\n"
    assert ask("find_symbol", name="A.get_id") == f"{defined}Used, by this name:\nuse.py:2\n  2: A().get_id()"
    assert ask("find_symbol", name="A.get_id", path="m.py") == (
        f"Looked only in m.py.\n{defined}Not used in m.py, but elsewhere, by this name:\nuse.py:2\n  2: A().get_id()"
    )
    assert ask("find_symbol", name="A.get_id", path="use.py").endswith("name:\nuse.py:2\n  2: A().get_id()")
    assert ask("find_symbol", name="C.get_id").startswith("No definition was found.\nOthers define `get_id`")
    assert ask("find_symbol", name="(*A).Id") == (
        "A.Id is defined in m.go, lines 2-2:\n2 func (a *A) Id() {}\nNo use was found."
    )
    assert ask("search_files", query="GET_ID", path="use.py").startswith("use.py:2, 3, 4\n")
    for query, whole_word in [("GET_ID", True), (".get_id(", "True")]:
        assert ask("search_files", query=query, path="use.py", whole_word=whole_word).startswith("use.py:2, 3\n")


def test_a_name_is_guessed_at_once_for_each_file(monkeypatch):
    asked, namesakes = [], lookup.Lookup.namesakes
    monkeypatch.setattr(lookup.Lookup, "namesakes", lambda *given: asked.append(given[1]) or namesakes(*given))
    base = {"a.py": "class A:\n    def reset_all(self):\n        pass\ndef f(a):\n" + "    a.reset_all()\n" * 20}
    given = sections(unmirrored({"a.py": base["a.py"].replace("pass", "return")}, base))
    assert ("- a.py:5, 6, 7" in given["callers"], asked) == (True, ["reset_all"])


def test_a_go_type_is_compared_with_an_interface_once(monkeypatch):
    asked, member = [], Resolver._member
    monkeypatch.setattr(Resolver, "_member", lambda *given: asked.append(given[2]) or member(*given))
    types = "package a\ntype I interface { Run(); Stop() }\ntype T struct{}\nfunc (T) Stop() {}\n"
    base = {"a.go": types + "func (T) Run() {\n\tgo1()\n}\nfunc f(i I) {\n" + "\ti.Run()\n" * 20 + "}\n"}
    given = sections(unmirrored({"a.go": base["a.go"].replace("go1", "go2")}, base))
    assert ("- a.go:9, 10, 11" in given["callers"], asked.count("Stop")) == (True, 1)
