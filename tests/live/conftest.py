import pytest


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """FFmpeg would take even a loopback address to the machine's proxy."""
    monkeypatch.delenv("http_proxy", raising=False)
