"""The stated limits. Past one, a refusal names it."""

MIB = 1024 * 1024

REQUEST_BYTES = 8 * MIB
FORM_BYTES = 64 * 1024  # for the admin pages, whose login reads a body before any credential is checked
OBJECT_BYTES = 3 * MIB // 2
OBJECT_LIMIT = f"the limit of {OBJECT_BYTES / MIB:g} MiB for an object"  # as refusals name it
OBJECTS_PER_APPLY = 2000
FIELD_MANAGER_CHARACTERS = 128
UPDATE_MANAGERS = 10  # not a refusal: in `managedFields`, older ones are merged
JSON_PATCH_OPERATIONS = 10_000
SELECTOR_TERMS = 200
SELECTOR_CHARACTERS = 8192
REPORT_BYTES = 16 * 1024
FACTS_BYTES = 128 * 1024  # an agent's; nine certificates with RSA-4096 keys alone take 16 KiB
FAILURE_REPORTS_AN_HOUR = 10
NESTING = 100
REPLICAS = 10_000
HOST_IDS = 32  # of one Host
UNKNOWN_HOSTS = 100  # the Events about ids that no Host has, for one Cluster
GUNZIPPED_BYTES = 16 * MIB
# What one machine's files and passwords take from Secrets, counted at each reference.
SECRET_CONTENT_BYTES = 4 * MIB
FILE_TEMPLATE_BYTES = 4 * MIB  # what one machine's file templates expand to
ADDON_SET_BYTES = 8 * MIB  # what one ClusterResourceSet has to apply at a time

# The Jinja tags that are parsed for one machine's data.
JINJA_CHARACTERS = 65536

# For each web process. Past this, a request with `?wait=` is answered at once, and a watch is refused.
HELD_REQUESTS = 8000
WAIT_SECONDS = 600
AGENT_WAIT_SECONDS = 1800
WATCH_SECONDS = 3600

# Not a refusal: the status report counts a larger cluster's machines by reason, unless it is asked for all.
MACHINES_IN_STATUS = 50
# Not a refusal: larger data is served, with a condition.
AWS_USER_DATA_BYTES = 16384

# What the aliases of one YAML stream may expand to, counting 16 bytes for each value besides its text.
YAML_ALIAS_BYTES = 8 * MIB
# Keys and values, in YAML or JSON. Real manifests reach the request limit first; a body of one-letter
# values would exhaust memory.
VALUES = 1_000_000
# A refusal lists no more faulty fields than this, and a write warns of no more unknown ones.
FAULTS_LISTED = 1000

# Of each kind, as in Cluster API.
WORKER_CLASSES = 100
RESOURCES_PER_SET = 100
TOPOLOGY_FLEETS = 2000
# For the Go templates, CEL rules and variable schemas of one ClusterClass or one Cluster.
EVALUATION_SECONDS = 1
EVALUATION_BYTES = 256 * MIB
TEMPLATE_CALL_DEPTH = 100
