"""What a new store starts with, and models cannot describe."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# `actions.history` explains the lock. The setting keeps a transaction to one, as the lock table is small.
_DRAW_VERSIONS = """
CREATE SEQUENCE bootstrap_api_version;
CREATE FUNCTION bootstrap_api_draw_version() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    drawn bigint;
BEGIN
    IF current_setting('bootstrap_api.drawing', true) IS DISTINCT FROM 'on' THEN
        SELECT last_value INTO drawn FROM bootstrap_api_version;
        PERFORM pg_advisory_xact_lock_shared((drawn >> 31)::int, (drawn & 2147483647)::int);
        PERFORM set_config('bootstrap_api.drawing', 'on', true);
    END IF;
    RETURN nextval('bootstrap_api_version');
END $$;
ALTER TABLE bootstrap_api_revision ALTER id DROP IDENTITY;
ALTER TABLE bootstrap_api_revision ALTER id SET DEFAULT bootstrap_api_draw_version();
"""


def add_first_rows(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(_DRAW_VERSIONS)
    apps.get_model("bootstrap_api", "Store").objects.create()
    first = apps.get_model("bootstrap_api", "Revision").objects.create(kind="Namespace", name="default")
    namespaces = apps.get_model("bootstrap_api", "Namespace").objects
    namespaces.create(namespace="", name="default", resource_version=first.id, status={"phase": "Active"})


class Migration(migrations.Migration):
    dependencies = [("bootstrap_api", "0001_initial")]
    operations = [migrations.RunPython(add_first_rows)]
