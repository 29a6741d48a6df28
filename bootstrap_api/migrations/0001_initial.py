import uuid

import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("uid", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=63, unique=True)),
                ("digest", models.CharField(max_length=64, unique=True)),
                (
                    "role",
                    models.CharField(
                        choices=[("admin", "Admin"), ("viewer", "Viewer"), ("registrar", "Registrar")],
                        max_length=16,
                    ),
                ),
                ("namespace", models.CharField(default="", max_length=63)),
                ("cluster", models.CharField(default="", max_length=63)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="LoginAttempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("login", models.CharField(max_length=64)),
                ("address", models.CharField(db_index=True, max_length=64)),
                ("made_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="SecretRead",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("read_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("reader", models.TextField()),
                ("address", models.TextField()),
                ("request_id", models.CharField(max_length=16)),
                ("what", models.CharField(max_length=63)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
            ],
        ),
        migrations.CreateModel(
            name="Store",
            fields=[
                ("id", models.SmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("key_check", models.BinaryField(default=b"")),
                ("public_url", models.TextField(default="")),
                ("public_ca", models.TextField(default="")),
                ("pruned_version", models.BigIntegerField(default=0)),
                ("pruned_at", models.DateTimeField(null=True)),
                ("swept_at", models.DateTimeField(null=True)),
                ("refresh_failures", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("initialized_at", models.DateTimeField(null=True)),
                ("control_plane_name", models.CharField(default="", max_length=253)),
                ("class_key", models.CharField(db_index=True, default="", max_length=317)),
                ("topology_due_at", models.DateTimeField(db_index=True, null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                ("nodes_due_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="cluster_due"
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("namespace", "name"), name="cluster_name")],
            },
        ),
        migrations.CreateModel(
            name="ClusterClass",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="clusterclass_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("involved_apiversion", models.CharField(default="", max_length=253)),
                ("involved_kind", models.CharField(default="", max_length=253)),
                ("involved_namespace", models.CharField(default="", max_length=253)),
                ("involved_name", models.CharField(default="", max_length=253)),
                ("involved_uid", models.CharField(default="", max_length=253)),
                ("reason", models.CharField(default="", max_length=253)),
                ("type", models.CharField(default="", max_length=253)),
            ],
            options={
                "abstract": False,
                "indexes": [models.Index(fields=["namespace", "involved_name"], name="event_subject")],
                "constraints": [models.UniqueConstraint(fields=("namespace", "name"), name="event_name")],
            },
        ),
        migrations.CreateModel(
            name="InitLock",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("holder_uid", models.UUIDField()),
                ("holder_name", models.CharField(max_length=253)),
                ("fetched_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="one_init_lock_a_cluster")
                ],
            },
        ),
        migrations.CreateModel(
            name="JoinToken",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("machine_uid", models.UUIDField(null=True, unique=True)),
                ("cluster_name", models.CharField(max_length=63)),
                ("token_id", models.CharField(max_length=6)),
                ("sealed", models.BinaryField()),
                ("for_pool", models.BooleanField(default=False)),
                ("supplied", models.BooleanField(default=False)),
                ("born_at", models.DateTimeField(null=True)),
                ("refreshed_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("lapses_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [models.Index(fields=["namespace", "cluster_name", "due_at"], name="token_due")],
            },
        ),
        migrations.CreateModel(
            name="KubeadmConfig",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="kubeadmconfig_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="KubeadmConfigTemplate",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="kubeadmconfigtemplate_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="KubeadmControlPlane",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("cluster_name", models.CharField(default="", max_length=63)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("template_name", models.CharField(default="", max_length=253)),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="kubeadmcontrolplane_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="KubeadmControlPlaneTemplate",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(
                        fields=("namespace", "name"), name="kubeadmcontrolplanetemplate_name"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Machine",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("cluster_name", models.CharField(default="", max_length=63)),
                ("config_name", models.CharField(max_length=253, null=True)),
                ("control_plane", models.BooleanField(default=False)),
                ("secret_names", models.TextField(default=",")),
                ("registered_by", models.UUIDField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("fleet", models.CharField(default="", max_length=280)),
                ("revision", models.CharField(default="", max_length=64)),
                ("dressing", models.CharField(default="", max_length=64)),
                ("outdated", models.BooleanField(default=False)),
                ("marked_for_deletion", models.BooleanField(default=False)),
                ("claimed", models.BooleanField(default=False)),
                ("host", models.CharField(max_length=253, null=True)),
                ("reason", models.CharField(default="", max_length=64)),
                ("offered", models.BooleanField(default=False)),
                ("data_ready", models.BooleanField(default=False)),
                ("data_path", models.CharField(default="", max_length=20)),
                ("served_at", models.DateTimeField(null=True)),
                ("first_data_at", models.DateTimeField(null=True)),
                ("seconds_to_data", models.FloatField(null=True)),
                ("token_revoked", models.BooleanField(default=False)),
                ("turn_at", models.DateTimeField(null=True)),
                ("stub", models.BooleanField(default=False)),
                ("boot_digest", models.CharField(max_length=64, null=True)),
                ("stub_served_at", models.DateTimeField(null=True)),
                ("called_at", models.DateTimeField(null=True)),
                ("boot_result", models.CharField(default="", max_length=8)),
                ("reported_at", models.DateTimeField(null=True)),
                ("awaited_since", models.DateTimeField(null=True)),
                ("expected_node", models.CharField(default="", max_length=253)),
                ("provider_id", models.TextField(default="")),
                ("last_node_uid", models.CharField(default="", max_length=64)),
                ("node_name", models.CharField(default="", max_length=253)),
                ("joined_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(fields=["fleet", "namespace", "claimed", "id"], name="machine_fleet"),
                    models.Index(
                        condition=models.Q(("control_plane", True)),
                        fields=["namespace", "cluster_name"],
                        name="machine_control_plane",
                    ),
                    models.Index(
                        fields=["cluster_name", "namespace", "awaited_since"], name="machine_cluster"
                    ),
                    models.Index(
                        fields=["cluster_name", "namespace", "reason", "served_at", "id"],
                        name="machine_state",
                    ),
                    models.Index(
                        condition=models.Q(("first_data_at__isnull", False)),
                        fields=["first_data_at"],
                        name="machine_first_data",
                    ),
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="machine_due"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="machine_name"),
                    models.UniqueConstraint(fields=("config_name", "namespace"), name="one_machine_a_config"),
                    models.UniqueConstraint(
                        condition=models.Q(("host__isnull", False)),
                        fields=("host", "namespace"),
                        name="machine_host",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("boot_digest__isnull", False)),
                        fields=("boot_digest",),
                        name="machine_boot_digest",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="MachineDeployment",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("cluster_name", models.CharField(default="", max_length=63)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("template_name", models.CharField(default="", max_length=253)),
                ("boot_digest", models.CharField(max_length=64, null=True, unique=True)),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="machinedeployment_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="MachinePool",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("cluster_name", models.CharField(default="", max_length=63)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("config_name", models.CharField(max_length=253, null=True)),
                ("secret_names", models.TextField(default=",")),
                ("boot_digest", models.CharField(max_length=64, null=True, unique=True)),
                ("data_ready", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="machinepool_name"),
                    models.UniqueConstraint(fields=("config_name", "namespace"), name="one_pool_a_config"),
                ],
            },
        ),
        migrations.CreateModel(
            name="MachineSet",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("cluster_name", models.CharField(default="", max_length=63)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("template_name", models.CharField(default="", max_length=253)),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(fields=("namespace", "name"), name="machineset_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="Namespace",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
            ],
            options={
                "abstract": False,
                "constraints": [models.UniqueConstraint(fields=("namespace", "name"), name="namespace_name")],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("made_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("is_deletion", models.BooleanField(default=False)),
                ("replaced_version", models.BigIntegerField(null=True)),
                ("uid", models.UUIDField(null=True)),
                ("created_at", models.DateTimeField(null=True)),
                ("generation", models.BigIntegerField(null=True)),
                ("label_text", models.TextField(null=True)),
                ("status", models.JSONField(null=True)),
                ("sealed", models.BinaryField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("replaced_version__isnull", False)),
                        fields=["replaced_version"],
                        name="revision_replaced",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("resource_version", models.BigIntegerField(default=0)),
                ("generation", models.BigIntegerField(default=1)),
                ("label_text", models.TextField(default=",")),
                ("status", models.JSONField(default=dict)),
                ("sealed", models.BinaryField(default=b"")),
                ("data_of", models.CharField(default="", max_length=280)),
                ("generated_for", models.CharField(default="", max_length=63)),
            ],
            options={
                "abstract": False,
                "constraints": [models.UniqueConstraint(fields=("namespace", "name"), name="secret_name")],
            },
        ),
    ]
