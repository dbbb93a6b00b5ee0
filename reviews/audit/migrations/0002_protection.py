from django.db import migrations

from reviews.audit.protection import append_only, erase_only


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [
        append_only("audit_entry"),
        append_only("audit_mention"),
        append_only("audit_node"),
        append_only("audit_checkpoint"),
        erase_only("audit_text"),
    ]
