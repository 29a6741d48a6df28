"""A fragment in each language that uses every section."""

SHA512 = "ab" * 64

CLC = f"""\
ignition:
  timeouts: {{http_total: 30}}
  config:
    append:
    - source: https://config.example/more.ign
      verification: {{hash: {{function: sha512, sum: {SHA512}}}}}
  security:
    tls:
      certificate_authorities: [{{source: "data:,pem"}}]
storage:
  disks:
  - device: /dev/sdc
    wipe_table: true
    partitions:
    - {{number: 1, start: 1MiB, size: 1.5GiB, type_guid: raid_partition}}
    - {{label: rest, size: 0}}
  raid:
  - {{name: data, level: raid1, devices: [/dev/sdc1, /dev/sdd1]}}
  filesystems:
  - name: oem
    mount: {{device: /dev/disk/by-label/OEM, format: btrfs, label: OEM}}
  files:
  - {{path: /grub.cfg, filesystem: oem, mode: 0644, append: true, contents: {{inline: "set a=b\\n"}}}}
  - {{path: /etc/motd, mode: 0600, user: {{id: 500}}, contents: {{inline: 007}}}}
  - path: /opt/tool
    mode: 0o755
    contents:
      remote: {{url: "https://files.example/tool.gz", compression: gzip}}
  directories:
  - {{path: /var/lib/a/, mode: 0700}}
  links:
  - {{path: /etc/localtime, target: /usr/share/zoneinfo/UTC, overwrite: true}}
systemd:
  units:
  - name: kubeadm.service
    dropins: [{{name: 10-a.conf, contents: "[Service]\\nEnvironment=A=b \\\\\\n  C\\n"}}]
  - {{name: update-engine.service, mask: true}}
networkd:
  units:
  - name: 00-eth.network
    contents: "[Match]\\nName=eth0\\n"
    dropins: [{{name: dns.conf, contents: "[Network]\\nDNS=127.0.0.53\\n"}}]
passwd:
  users:
  - {{name: core, ssh_authorized_keys: [k1, k2], groups: [docker]}}
  groups:
  - {{name: ops, gid: 2000}}
update: {{group: Beta, server: "https://updates.example/"}}
locksmith: {{reboot_strategy: off, window_start: Sun 1:00, window_length: 2h}}
docker: {{flags: [--debug, --ipv6]}}
"""

BUTANE = f"""\
variant: fcos
version: 1.4.0
ignition:
  proxy: {{https_proxy: "https://proxy.example", no_proxy: [a.example]}}
  config:
    merge: [{{inline: '{{"ignition": {{"version": "3.3.0"}}}}'}}]
kernel_arguments: {{should_exist: [quiet]}}
storage:
  disks:
  - device: /dev/sdc
    partitions: [{{number: 1, size_mib: 100, resize: true}}, {{number: 9, should_exist: false}}]
  luks:
  - name: vault
    device: /dev/sdd
    clevis:
      tang: [{{url: "https://tang.example", thumbprint: abc}}]
  filesystems:
  - {{device: /dev/mapper/vault, format: xfs, path: /var/my-data, with_mount_unit: true}}
  - {{device: /dev/sde, format: swap, with_mount_unit: true}}
  files:
  - {{path: /etc/kubeadm.yml, append: [{{inline: "# more\\n"}}]}}
  - {{path: /etc/private, contents: {{inline: replaced}}}}
  - path: /opt/tool
    mode: 0755
    contents:
      source: https://files.example/tool
      http_headers: [{{name: Accept, value: "*/*"}}]
      verification: {{hash: sha512-{SHA512}}}
  links: [{{path: /etc/becomes-link, target: /dev/null}}]
systemd:
  units: [{{name: zincati.service, enabled: false}}]
passwd:
  users: [{{name: core, ssh_authorized_keys: [k1, k2]}}]
"""

HOST = {
    "users": [{"name": "core", "sshAuthorizedKeys": ["k0", "k1"]}],
    "files": [
        {"path": "/etc/motd", "content": "from the spec"},
        {"path": "/etc/private", "content": "a", "permissions": "0600"},
        {"path": "/etc/becomes-link", "content": "a"},
    ],
}


def with_fragment(text, strict=False, **spec):
    fragment = {"additionalConfig": text, "strict": strict}
    return {"format": "ignition", "ignition": {"containerLinuxConfig": fragment}, **spec}
