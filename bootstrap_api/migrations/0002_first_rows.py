"""What a new store starts with, and models cannot describe."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def add_first_rows(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("CREATE SEQUENCE bootstrap_api_version")
        editor.execute("SELECT nextval('bootstrap_api_version')")
    apps.get_model("bootstrap_api", "Store").objects.create(last_version=1)
    namespaces = apps.get_model("bootstrap_api", "Namespace").objects
    namespaces.create(namespace="", name="default", resource_version=1, status={"phase": "Active"})


class Migration(migrations.Migration):
    dependencies = [("bootstrap_api", "0001_initial")]
    operations = [migrations.RunPython(add_first_rows)]
