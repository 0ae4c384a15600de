import socket
import threading

from tests.support.executor_driver import Driver, http


def test_names_whose_lookups_hang_delay_no_other(monkeypatch):
    hanging, release = [], threading.Event()

    def look_up(host, *args, **kwargs):
        if host.startswith("hung"):
            hanging.append(host)
            release.wait(60)
        raise socket.gaierror(socket.EAI_NONAME, "No such name")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    try:
        with Driver(slots=200) as driver:
            driver.submit_all(*[http(f"http://hung{number % 50}.invalid/") for number in range(100)])
            driver.until(lambda: len(hanging) >= 50)
            result = driver.run(http("http://other.invalid/"))
            assert result.error == "The name other.invalid could not be resolved: [Errno -2] No such name"
            assert (len(hanging), len(driver.results)) == (50, 1)
    finally:
        release.set()
