from ipaddress import ip_address

import pytest

from runs.executors.http.address_guard import AddressGuard, is_public

PUBLIC = "11.0.0.0 100.128.0.0 172.32.0.0 223.255.255.255 2600::1 ::ffff:11.0.0.0 64:ff9b::11.0.0.0"
NOT_PUBLIC = """
    0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.0.1 172.31.255.255 192.0.0.9 192.168.0.1 198.19.0.1
    203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1
    64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1::1 fc00::1 fe80::1%eth0 fec0::1 ff0e::1
"""


@pytest.mark.parametrize("address", PUBLIC.split())
def test_public_addresses(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_addresses_that_are_not_public(address):
    assert not is_public(ip_address(address))


def test_only_the_listed_private_networks_are_allowed():
    hosts = ["10.1.2.3", "::ffff:10.1.2.3", "::1", "11.0.0.0", "10.2.0.1", "127.0.0.1", "a-name"]
    assert list(filter(AddressGuard(["10.1.0.0/16", "::1"]).permits, hosts)) == hosts[:4]


def test_a_bad_network_names_the_setting():
    with pytest.raises(ValueError, match="TICKBOOK_HTTP_ALLOW"):
        AddressGuard(["intranet"])
