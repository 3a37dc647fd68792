"""Settings, in the environments that containers are given."""

import pytest

from service import settings
from service.settings import load_settings
from wmdp_engine.trusted.errors import ProblemError


def kubernetes_variables(service):
    """What every pod beside a Service of this name has."""
    prefix, address = service.upper().replace("-", "_"), "tcp://10.0.0.1:80"
    values = {
        "SERVICE_HOST": "10.0.0.1",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
        "PORT": address,
        "PORT_80_TCP": address,
        "PORT_80_TCP_PROTO": "tcp",
        "PORT_80_TCP_PORT": "80",
        "PORT_80_TCP_ADDR": "10.0.0.1",
    }
    return {f"{prefix}_{name}": value for name, value in values.items()}


@pytest.mark.parametrize("service", ["wmdp", "wmdp-database", "wmdp-worker"])
def test_a_kubernetes_service_changes_no_setting(service, monkeypatch):
    plain = load_settings()
    for name, value in kubernetes_variables(service).items():
        monkeypatch.setenv(name, value)
    assert load_settings() == plain
    assert load_settings(port=9000).port == 9000


@pytest.mark.parametrize("port", ["80a", "localhost:8000", "70000"])
def test_a_mistyped_port_is_still_refused(port, monkeypatch):
    monkeypatch.setenv("WMDP_PORT", port)
    with pytest.raises(ProblemError, match="WMDP_PORT"):
        load_settings()


@pytest.mark.parametrize(("cores", "concurrency"), [(3, 3), (64, 8)])
def test_concurrency_follows_the_usable_cores(cores, concurrency, monkeypatch):
    monkeypatch.setattr(settings, "usable_cores", lambda: cores)
    assert load_settings().concurrency == concurrency
