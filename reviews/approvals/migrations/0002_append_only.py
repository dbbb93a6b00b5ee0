from django.db import migrations

from reviews.audit.protection import append_only


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial")]

    operations = [append_only("approvals_proposal"), append_only("approvals_decision")]
