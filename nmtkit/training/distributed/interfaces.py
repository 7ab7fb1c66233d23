"""Choosing gloo's network interface. By default it takes the host name's, which others may not reach."""

import fcntl
import socket
import struct
from collections.abc import MutableMapping

_GET_ADDRESS = 0x8915  # Linux's SIOCGIFADDR


def _has_address(interface: str) -> bool:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        try:
            fcntl.ioctl(handle, _GET_ADDRESS, struct.pack("40s", interface.encode()))
        except OSError:
            return False
    return True


def _nccl_accepts(setting: str, interface: str) -> bool:
    """NCCL's setting lists prefixes. A leading `^` excludes them, and `=` makes them whole names."""
    excludes = setting.startswith("^")
    names = setting.removeprefix("^")
    if names.startswith("="):
        is_listed = interface in names.removeprefix("=").split(",")
    else:
        is_listed = interface.startswith(tuple(filter(None, names.split(","))))
    return is_listed != excludes


def follow_nccl_interface(environment: MutableMapping[str, str]) -> None:
    """Give gloo the first interface that NCCL has been told to use, unless gloo has been told too."""
    setting = environment.get("NCCL_SOCKET_IFNAME")
    if not setting or "GLOO_SOCKET_IFNAME" in environment:
        return
    names = sorted((name for _, name in socket.if_nameindex()), key=lambda name: name == "lo")
    for name in names:
        if _nccl_accepts(setting, name) and _has_address(name):
            environment["GLOO_SOCKET_IFNAME"] = name
            return
