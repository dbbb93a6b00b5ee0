from django.db import migrations

from reviews.audit.protection import append_only


class Migration(migrations.Migration):
    dependencies = [("outside", "0001_initial")]

    operations = [append_only("outside_report")]
