import base64

import pytest
from django.contrib import admin
from django.urls import reverse
from django.utils import timezone

from bootstrap_api import models
from bootstrap_api.actions import access, registry

pytestmark = pytest.mark.django_db

JOIN_TOKEN = "abcdef.0123456789abcdef"
MANIFEST = """
{apiVersion: v1, kind: Secret, metadata: {name: registry}, stringData: {password: hunter2-in-a-secret}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: demo}
spec: {controlPlaneEndpoint: {host: 127.0.0.1, port: 1}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {name: cp-0, labels: {cluster.x-k8s.io/control-plane: ""}}
spec:
  clusterName: demo
  version: v1.34.3
  bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfig, name: cp-0}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfig
metadata: {name: cp-0}
spec:
  users: [{name: ops, passwd: hunter2-in-a-spec}]
  files: [{path: "/etc/<script>", content: text}]
"""


@pytest.fixture
def api_token(client):
    token = access.create_api_token("operator", models.Role.ADMIN)
    headers = {"Authorization": f"Bearer {token}"}
    assert client.post("/v1/apply", MANIFEST, "application/yaml", headers=headers).status_code == 200
    join_token = models.JoinToken(namespace="default", name="worker-0", lapses_at=timezone.now())
    join_token.conceal(JOIN_TOKEN)
    join_token.save()
    return token


def url(model, page, *arguments):
    return reverse(f"admin:bootstrap_api_{model._meta.model_name}_{page}", args=arguments)


def test_every_kind_has_a_page_and_nothing_else_does():
    others = {models.InitLock, models.JoinToken, models.ApiToken}

    assert set(admin.site._registry) == {kind.model for kind in registry.KINDS} | others


def test_pages_show_objects_and_no_secret(admin_client, api_token):
    urls = [url(model, "changelist") for model in admin.site._registry]
    urls += [url(model, "change", row.pk) for model in admin.site._registry for row in model.objects.all()]

    pages = [admin_client.get(address) for address in urls]

    assert {page.status_code for page in pages} == {200}
    text = "".join(page.text for page in pages)
    assert "clusterName: demo" in text
    assert "/etc/&lt;script&gt;" in text
    stored = [value for row in models.Secret.objects.all() for value in row.body["data"].values()]
    long_enough = [value[:60] for value in stored if base64.b64decode(value) != b"cloud-config"]
    assert len(long_enough) >= 10
    for secret in (
        "hunter2",
        "PRIVATE KEY",
        JOIN_TOKEN,
        api_token,
        models.ApiToken.objects.get().digest,
        *long_enough,
    ):
        assert secret not in text


@pytest.mark.usefixtures("api_token")
@pytest.mark.parametrize("model", [models.Cluster, models.InitLock, models.JoinToken, models.ApiToken])
def test_even_a_superuser_changes_nothing(admin_client, model):
    row = model.objects.get()

    for address in (url(model, "add"), url(model, "change", row.pk), url(model, "delete", row.pk)):
        assert admin_client.post(address, {"post": "yes", "name": "other"}).status_code == 403


def test_an_api_token_is_not_a_login(client, api_token):
    answer = client.get(url(models.Secret, "changelist"), headers={"Authorization": f"Bearer {api_token}"})

    assert answer.url.startswith("/admin/login/")
