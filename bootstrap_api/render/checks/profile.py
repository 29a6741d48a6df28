"""What a HostProfile adds to a machine: settings that are lost, or undo each other."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bootstrap_api.render.checks.commands import check_commands
from bootstrap_api.render.checks.components import name_field
from bootstrap_api.render.checks.kubeadm import parse_address
from bootstrap_api.render.checks.placeholders import check_placeholders
from bootstrap_api.render.checks.settings import Finding, Settings
from bootstrap_api.render.profile.preparation import list_commands
from bootstrap_api.render.profile.requirements import choose_install
from bootstrap_api.render.profile.virtual_ip import find_address, holds_virtual_ip
from bootstrap_api.schema.paths import look_up, section

_MODULES = {"bootCommands": "bootcmd", "preKubeadmCommands": "runcmd"}
_OWN_PACKAGES = {"kubeadm", "kubelet", "kubectl"}
_MINOR_IN_URL = re.compile(r"/v1\.([0-9]{2})(?![0-9])")


def check_profile(settings: Settings) -> Iterator[Finding]:
    if settings.inputs.profile:
        for check in (_check_kubelet, _check_kube_proxy, _check_sources, _check_modules):
            yield from (replace(finding, on_profile=True) for finding in check(settings))
        yield from _check_config(settings)


def _check_kubelet(settings: Settings) -> Iterator[Finding]:
    for flag in settings.find_flags(settings.kubelet_flags):
        name = name_field(flag)
        if name != "featureGates" and look_up(settings.profile_kubelet, name) is not None:  # gates are merged
            yield Finding(f"kubelet.{name}", f"It is lost, since the config's flag {flag} wins. Remove one.")


def _check_kube_proxy(settings: Settings) -> Iterator[Finding]:
    if not (settings.is_init and "kubeProxy" in settings.inputs.profile_spec):
        return
    skipped = settings.get("initConfiguration.skipPhases") or ()
    if {"addon", "addon/kube-proxy"}.intersection(skipped):
        yield Finding(
            "kubeProxy", "It has no effect, since the config skips kube-proxy. Remove one of the two."
        )
    elif "KubeProxyConfiguration" in settings.script_words and settings.edits_kubeadm_file:
        message = (
            "A command adds a KubeProxyConfiguration too, and kubeadm refuses two. Move its fields here."
        )
        yield Finding("kubeProxy", message)


def _check_sources(settings: Settings) -> Iterator[Finding]:
    install = choose_install(settings.inputs)
    found = _MINOR_IN_URL.search(section(settings.inputs.profile_spec, "mirrors", install).get("url", ""))
    if found and int(found[1]) != settings.minor:
        message = (
            f"It is for 1.{found[1]}, not the machine's 1.{settings.minor}. Use {{minor}} or {{version}}."
        )
        yield Finding(f"mirrors.{install}.url", message)
    for index, package in enumerate(section(settings.inputs.profile_spec, "cloudConfig").get("packages", ())):
        if install == "packages" and isinstance(package, str) and package in _OWN_PACKAGES:
            message = "cloud-init asks for it before the profile adds its repository, and fails. Remove it."
            yield Finding(f"cloudConfig.packages[{index}]", message)


def _check_modules(settings: Settings) -> Iterator[Finding]:
    """Its commands join the config's scripts, so they are checked as if they were the config's."""
    modules = section(settings.inputs.profile_spec, "cloudConfig")
    commands = {own: list_commands(modules, module) for own, module in _MODULES.items()}
    if not any(commands.values()) or settings.is_ignition:
        return
    alone = Settings(replace(settings.inputs, spec={**commands, "files": settings.files}), takes_path=True)
    for finding in (*check_commands(alone), *check_placeholders(alone)):
        name, bracket, rest = finding.field.partition("[")
        if name in _MODULES:
            yield replace(finding, field=f"cloudConfig.{_MODULES[name]}{bracket}{rest}")


def _check_config(settings: Settings) -> Iterator[Finding]:
    inputs, at = settings.inputs, f"{settings.node}.nodeRegistration"
    socket = settings.registration.get("criSocket", "containerd")
    flags = settings.find_flags(settings.kubelet_flags)
    if choose_install(inputs) != "none":
        if "containerd" not in socket and settings.is_final(socket):
            message = (
                "The profile sets up containerd, and no other runtime. Remove this, or use install: none."
            )
            yield Finding(f"{at}.criSocket", message)
        if (driver := flags.get("cgroup-driver")) and driver.value == "cgroupfs":
            message = (
                "The profile has containerd use systemd's cgroups, so pods will keep restarting. Remove it."
            )
            yield Finding(driver.field, message)
    if not (holds_virtual_ip(inputs) and (address := find_address(inputs))):
        return
    advertised = parse_address(settings.get(field := f"{settings.local_endpoint}.advertiseAddress") or "")
    if advertised == address:
        yield Finding(field, "It is the virtual IP, so etcd would move with it. Give the host's own address.")
