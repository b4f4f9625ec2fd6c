import pytest


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr("plangrad.retries.FIRST_WAIT_S", 0.001)
    monkeypatch.setattr("plangrad.reward.audit.estimates.RESAMPLES", 100)
