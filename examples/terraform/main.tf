# Three control planes and some workers in one apply. See docs/recipes.md.

terraform {
  required_providers {
    restapi = { source = "Mastercard/restapi", version = "~> 3.0" }
    local   = { source = "hashicorp/local", version = "~> 2.5" }
  }
}

provider "restapi" {
  uri                   = var.api
  root_ca_file          = pathexpand("${var.data_dir}/ca.crt")
  bearer_token          = trimspace(file(pathexpand("${var.data_dir}/admin-token")))
  create_returns_object = true
}

locals {
  roles = merge(
    { for index in range(3) : "${var.cluster}-cp-${index}" => "control-plane" },
    { for index in range(var.workers) : "${var.cluster}-worker-${index}" => "worker" },
  )
}

resource "restapi_object" "cluster" {
  path                      = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/clusters"
  id_attribute              = "metadata/name"
  update_method             = "POST"
  update_path               = "/v1/apply"
  ignore_all_server_changes = true # defaults and status are no drift

  data = jsonencode({
    apiVersion = "cluster.x-k8s.io/v1beta2"
    kind       = "Cluster"
    metadata = {
      name = var.cluster
      # A stub exists before the cluster does, and puts no key into Terraform's state.
      annotations = { "bootstrap-api/delivery" = "stub" }
    }
    spec = {
      controlPlaneEndpoint = var.endpoint
      clusterNetwork       = { pods = { cidrBlocks = ["192.168.0.0/16"] } }
    }
  })
}

resource "restapi_object" "machine" {
  for_each = local.roles

  path                      = "/v1/namespaces/default/clusters/${restapi_object.cluster.id}/machines"
  id_attribute              = "name"
  ignore_all_server_changes = true

  data = jsonencode({
    name    = each.key
    role    = each.value
    version = var.kubernetes_version
    config  = { preKubeadmCommands = ["swapoff -a"] }
  })

  # A new version or config is for new machines. Replace the old ones with -replace, one at a time.
  lifecycle {
    ignore_changes = [data]
  }
}

# Put your provider's virtual machine in this one's place, with `content` as its user-data.
resource "local_sensitive_file" "host" {
  for_each = local.roles

  filename        = "${path.module}/user-data/${each.key}"
  file_permission = "0600"
  content         = jsondecode(restapi_object.machine[each.key].create_response).bootstrap.data
}
