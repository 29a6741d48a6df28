"""The stated limits. Past one, a refusal names it."""

MIB = 1024 * 1024

REQUEST_BYTES = 8 * MIB
OBJECT_BYTES = 3 * MIB // 2
OBJECTS_PER_APPLY = 2000
REPORT_BYTES = 16 * 1024
NESTING = 100
REPLICAS = 10_000
GUNZIPPED_BYTES = 16 * MIB
# What one machine's files and passwords take from Secrets, counted at each reference.
SECRET_CONTENT_BYTES = 4 * MIB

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
TOPOLOGY_FLEETS = 2000
# For the Go templates, CEL rules and variable schemas of one ClusterClass or one Cluster.
EVALUATION_SECONDS = 1
EVALUATION_BYTES = 256 * MIB
