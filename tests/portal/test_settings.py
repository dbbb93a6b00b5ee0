import re

from django.core.management import call_command

from portal.embedded.layout import IMPORT_ROOT
from tests.conftest import DEVELOPERS_OWN

READ = re.compile(r'environment\.(?:text|count|choice)\(\s*"([A-Z_]+)"')
VARIABLES = {name for module in (IMPORT_ROOT / "portal").rglob("*.py") for name in READ.findall(module.read_text())}


def test_every_variable_is_in_the_manual():
    manual = (IMPORT_ROOT / "docs" / "settings.md").read_text()
    assert "DATABASE_URL" in VARIABLES
    assert {name for name in VARIABLES if f"`{name}`" not in manual} == set()


def test_no_variable_of_the_developers_reaches_the_tests():
    assert {name for name in VARIABLES if not DEVELOPERS_OWN.match(name)} == set()


def test_every_change_to_a_model_has_its_migration(db):
    call_command("makemigrations", check=True, dry_run=True)
