import pytest


@pytest.fixture
def client(client, admin):
    client.force_login(admin)
    return client


@pytest.fixture
def save(client):
    """Open a form, change some of its fields, and send all of them as a browser does."""

    def save(url, /, **changes):
        context = client.get(url).context
        forms = [context["adminform"].form]
        for inline in context["inline_admin_formsets"]:
            forms += [inline.formset.management_form, *inline.formset.forms]
        sent = {field.html_name: field.value() for form in forms for field in form if not field.field.disabled}
        sent |= {name.replace("__", "-"): value for name, value in changes.items()}
        lines = {name: value.replace("\n", "\r\n") for name, value in sent.items() if isinstance(value, str)}
        given = {name: value for name, value in (sent | lines).items() if value is not None and value is not False}
        return client.post(url, given)

    return save
