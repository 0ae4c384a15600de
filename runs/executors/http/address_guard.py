"""Keeps outgoing requests away from addresses that are not public, unless they are explicitly allowed."""

import errno
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

# The standard library's `is_global` differs between releases, and accepts some of these networks.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # this host
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier NAT
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's services for its own machines
        "169.254.0.0/16",  # link-local
        "172.16.0.0/12",
        "192.0.0.0/24",  # protocol assignments
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",
        "198.18.0.0/15",  # benchmarks
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # protocol assignments, Teredo among them
        "2001:db8::/32",  # documentation
        "2002::/16",  # 6to4
        "3fff::/20",  # documentation
    )
]
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return not any(address in network for network in _NOT_PUBLIC)


class AddressGuard:
    def __init__(self, allowed: Iterable[str]) -> None:
        try:
            self._allowed = [ip_network(network.strip(), strict=False) for network in allowed]
        except ValueError as error:
            raise ValueError(f"TICKBOOK_HTTP_ALLOW must list networks such as 10.0.0.0/8: {error}") from None

    def permits(self, host: str) -> bool:
        try:
            address = ip_address(host)
        except ValueError:
            return False
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        return is_public(address) or any(address in network for network in self._allowed)

    def open_socket(self, info: tuple[Any, ...]) -> socket.socket:
        """Return a socket for aiohttp. This checks the resolved address, so a DNS change cannot evade it."""
        family, kind, protocol, _, (host, *_) = info
        if not self.permits(host):
            raise OSError(
                errno.EACCES, f"{host} is not a public address; to allow it, list it in TICKBOOK_HTTP_ALLOW"
            )
        return socket.socket(family, kind, protocol)
