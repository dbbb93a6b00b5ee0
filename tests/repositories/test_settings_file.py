import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.contract import MUTED, Brief, ReviewFailed
from agent.files.ignore import is_excluded
from reviews.connections.repositories import change_defaults
from reviews.errors import Conflict
from reviews.evaluation.cases import Case
from reviews.evaluation.changes import brief_of
from reviews.llms.spending import Purpose
from reviews.repositories.lessons import add_lesson_to
from reviews.repositories.models import BaseFiles, Repository, TeamDefaults
from reviews.repositories.settings import Settings
from reviews.repositories.settings_file import MAX_FAULTS, SETTINGS_FILE, SettingsFile, parse
from reviews.reviewing.running import reading_run
from tests.support.caps import capped
from tests.support.forges import Symlink
from tests.support.model_server.scripts import Call, calls, turns
from tests.support.pipeline import BUGGY, drafted

FILE = """\
skip = ["secrets/", "*.toml", "!private/open.txt"]
thorough = true
gate = "off"

[mute]
ruff = ["b006"]

[instructions]
"*.py" = "Mind the shell."
"web/" = "Mind the browser."
"""


def test_it_is_read_however_it_was_typed():
    typed = '\ufeffSkip = """\r\n  a/ \r\n\r\n# No.\r\nb"""\r\nTHOROUGH = "Yes"\r\ninstructions = "Be brief."\r\n'
    muted = [("ruff", "B006"), ("ruff", "E501")]
    assert parse(typed + 'mute.ruff = "B006, E501"') == SettingsFile(["a/", "b"], True, muted, [("*", "Be brief.")])


@pytest.mark.parametrize(
    ("text", "line", "cause", "hides_skips"),
    [
        ('\nskip = ["a/"', 2, "not valid TOML", True),
        ('skip = [\n"a/",\n"./b",\n]', 3, "would match nothing", True),
        ('skip = "a/, b/"', 1, "holds a list", True),
        ('skip = ["keys\\test"]', 1, "control character", True),
        ("skip = true", 1, "must be a list", True),
        ('# skips\nskips = ["a/"]', 2, "is not a setting", True),
        ('[mute]\nruff = ["B006"]\nskip = ["a/"]', 3, "Move it to the top", True),
        ('[[instructions]]\nskip = ["a/"]', 1, "Write the heading", True),
        ('[gate]\nskip = ["a/"]', 1, "is not a setting", True),
        ('\nmodel = "other"', 2, "only in the portal", False),
        ('thorough = "very"', 1, "true or false", False),
        ("deep = 1", 1, "true, false or a list", False),
        ('deep = [\n"a/",\n"./b"]', 3, "would match nothing", False),
        ('[deep]\nskip = ["a/"]', 1, "true, false or a list", True),
        ('[mute]\n\nmodel = ["bug"]', 3, "no analyser", False),
        ('[instructions]\na.py = "Text."', 2, "each in quotes", False),
    ],
)
def test_a_fault_names_its_line_and_stops_the_model_if_it_could_hide_a_skip(text, line, cause, hides_skips):
    file = parse(text)
    (fault,) = file.faults
    assert (fault.line, cause in fault.message, bool(file.model_refusal)) == (line, True, hides_skips)


@pytest.mark.parametrize(
    ("in_file", "is_on", "deep"),
    [
        ("", False, {"auth/a", "db/a"}),
        ("deep = false", False, {"auth/a", "db/a"}),
        ('Deep = ["pay/", "!auth/"]', False, {"auth/a", "db/a", "pay/a"}),
        ('deep = " Yes"', False, {"auth/a", "db/a", "pay/a", ".other"}),
        ("deep = false", True, {"auth/a", "db/a", "pay/a", ".other"}),
    ],
)
def test_the_file_can_only_add_depth(in_file, is_on, deep):
    files = BaseFiles(has_settings=True, settings_text=in_file, branch="main")
    settings = Settings(Repository(deep=is_on, deep_paths="db/"), "main", files, files)
    settings.team_defaults, settings.muted = TeamDefaults(deep_paths="auth/"), []
    patterns = settings.applied_to(Brief("", "", [])).deep
    assert {path for path in ("auth/a", "db/a", "pay/a", ".other") if is_excluded(path, patterns)} == deep


def test_the_bases_file_and_the_teams_defaults_shape_the_review(client, repository, git_repo, model, team, senior):
    git_repo.commit("main", {SETTINGS_FILE: FILE, "secrets/old.txt": "needle HIDDEN\n"})
    change_defaults(actor=senior, team=team, values={"ignore": "private/", "instructions": "Team's advice."})
    add_lesson_to(team, actor=senior, text="Team's lesson.")
    looks = [Call(tool, {"path": "secrets/new.txt"}) for tool in ("read_file", "get_diff")]
    model.script = turns(calls(*looks, Call("search_files", {"query": "needle"})))
    hidden = dict.fromkeys(["secrets/new.txt", "private/open.txt"], "needle HIDDEN\n")
    review = drafted(
        repository, git_repo.open_pull({"run.py": BUGGY + "# needle\n", SETTINGS_FILE: "skip = []\n", **hidden})
    )

    said = model.requests[-1]
    assert "run.py" in said.said_by("tool")[2] and "HIDDEN" not in said.text
    assert "Mind the browser" not in said.said_by("system")[0]
    for words in ("Mind the shell.", "Team's advice.", "Team's lesson.", "asked for a thorough review"):
        assert words in said.said_by("system")[0]
    assert set(review.files.filter(reviewed=True).values_list("path", flat=True)) == {"run.py", SETTINGS_FILE}
    assert [each.reason for each in review.held_back.all()] == [MUTED]

    client.force_login(senior)
    page = client.get(f"/repositories/{repository.pk}/")
    shown = {(each.label, each.value, each.source) for each in page.context["in_force"]}
    assert {("Thorough review", "On", SETTINGS_FILE), ("Files to skip", "private/", "Team's default")} <= shown
    assert "Line 3: “gate” can be set only in the portal" in page.text


@pytest.mark.parametrize(("content", "cause"), [('\nskip = ["a/', "Line 2"), (Symlink("README.md"), "not a link")])
def test_nothing_goes_to_a_model_while_the_skips_cannot_be_read(repository, git_repo, model, content, cause):
    git_repo.commit("main", {SETTINGS_FILE: content})
    review = drafted(repository, git_repo.open_pull({"run.py": BUGGY}))
    assert (review.status, review.is_unread, cause in review.model_gap, model.requests) == ("waiting", True, True, [])

    BaseFiles.objects.all().delete()  # As for a review from an earlier release.
    with pytest.raises(Conflict, match=cause):
        brief_of(Case(repository, review.base_sha, review.head_sha, [], "", "", review))
    with pytest.raises(ReviewFailed, match=cause):
        reading_run(review, Purpose.QUESTION).brief()


@pytest.mark.parametrize(
    "deep",
    [
        "a." * 16_000 + "a = 1",
        "[mute" + ".a" * 2000 + "]",
        "[[mute" + ' . "a"' * 2000 + "]]",
        "mute = {" + "'='." * 8000 + "a = 1}",
        "mute = " + "{a = " * 5000,
        "skip = " + "[" * 30_000,
    ],
    ids=range(6),
)
def test_deep_nesting_is_a_quick_fault_that_names_its_line(deep):
    with capped(seconds=2, megabytes=50):
        file = parse(f'instructions = """{"Mind. [" * 40}\n\\""" \'""""  # {"." * 40}\n{deep}')
    assert [(each.line, "nested more than" in each.message) for each in file.faults] == [(3, True)]
    assert file.model_refusal


@pytest.mark.parametrize(
    ("text", "hides_skips"),
    [
        ("".join(f"k{number}=1\n" for number in range(7000)), False),
        ("".join(f"k{number}=1\n" for number in range(7000)) + 'skips = ["a/"]', True),
        ("skip = [" + '"[",\n' * 3000 + "]", True),
        (" " * 60_000 + "# a\n" + " " * 4000 + "a = 1", False),
        ("thorough = 0x" + "f" * 60_000, False),
        ("mute = " + ("{a" + ".a" * 14 + " = ") * 15 + "{skip = 1}" + "}" * 15, True),
    ],
    ids=range(6),
)
def test_a_file_full_of_faults_is_read_quickly(text, hides_skips):
    with capped(seconds=5, megabytes=50):
        file = parse(text)
    assert 0 < len(file.faults) <= MAX_FAULTS + 1 and bool(file.model_refusal) == hides_skips


MARKS = [
    *"[]{}.,=#'\"\\ \n\r\ta1*/\0é",
    '"""',
    "'''",
    "skip",
    "mute",
    "instructions",
    "thorough",
    "deep",
    " = ",
    '"a/"',
    "true",
]


@given(st.lists(st.sampled_from(MARKS), max_size=30).map("".join))
def test_whatever_follows_a_list_to_skip_it_holds_or_the_model_is_stopped(rest):
    with capped(seconds=2, megabytes=50):
        file = parse(f'skip = ["private/"]\n{rest}')
    assert file.model_refusal or "private/" in file.skip
    assert all(fault.line for fault in file.faults)


def test_a_folder_called_deep_can_have_instructions():
    file = parse('[instructions]\ndeep = "Mind the recursion."')
    assert (file.instructions, file.faults) == ([("deep", "Mind the recursion.")], [])
