"""A network namespace with one bridge and no way out."""

import ctypes
import os
from contextlib import contextmanager
from pathlib import Path

from tests.guests.building import run

BRIDGE = "br0"
SUBNET = "192.0.2.0/24"
HOST = "192.0.2.1"  # the service, the mirror and a control plane on the host all listen here
SUBNET_6, HOST_6 = "2001:db8::/64", "2001:db8::1"
VIRTUAL_IP = "192.0.2.5"  # below every host's, where a program that sorts addresses finds it first

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)  # `os` has unshare and setns only from Python 3.12


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def closed_network():
    """Moves this thread into a new namespace, and with it the threads and programs that it starts."""
    with Path("/proc/thread-self/ns/net").open() as outside:
        _check(_libc.unshare(_CLONE_NEWNET))
        try:
            run("ip", "link", "set", "lo", "up")
            # Without an address of its own, a bridge takes a new one whenever a guest comes or goes.
            run("ip", "link", "add", BRIDGE, "address", "52:54:00:00:00:01", "up", "type", "bridge")
            run("ip", "address", "add", f"{HOST}/24", "dev", BRIDGE)
            run("ip", "address", "add", f"{HOST_6}/64", "dev", BRIDGE, "nodad")
            run("ip", "route", "add", "default", "dev", BRIDGE)  # kubeadm wants one
            yield
        finally:
            _check(_libc.setns(outside.fileno(), _CLONE_NEWNET))


@contextmanager
def enter_network(path):
    """Moves this thread into the namespace at `path`. A socket that it makes there stays there."""
    with Path("/proc/thread-self/ns/net").open() as outside, path.open() as inside:
        _check(_libc.setns(inside.fileno(), _CLONE_NEWNET))
        try:
            yield
        finally:
            _check(_libc.setns(outside.fileno(), _CLONE_NEWNET))


def add_tap(name):
    run("ip", "tuntap", "add", name, "mode", "tap")
    run("ip", "link", "set", name, "master", BRIDGE, "up")
