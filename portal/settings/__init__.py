"""Settings, one module a subject. docs/settings.md lists the environment variables."""

from portal.settings.accounts import *
from portal.settings.api import *
from portal.settings.audit import *
from portal.settings.base import *
from portal.settings.notices import *
from portal.settings.product import *
from portal.settings.services import *
