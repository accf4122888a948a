"""Publishing the workspace, to a stand-in for W&B's client that opens no connection."""

import json
from types import SimpleNamespace

import pytest
import wandb

pytest.importorskip("wandb_workspaces")
pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1 style")


@pytest.fixture
def service(monkeypatch):
    def execute_graphql(query, variables):
        service.requests.append(variables)
        if variables["entityName"] != "team":
            raise RuntimeError("entity not found")
        return {"upsertView": {"view": {"id": "1", "name": variables["name"]}}}

    service = SimpleNamespace(execute_graphql=execute_graphql, app_url="https://wandb.invalid/")
    service.requests = []
    monkeypatch.setattr("wandb.Api", lambda: SimpleNamespace(_service_api=service))
    monkeypatch.setattr("wandb.login", lambda **_: True)
    monkeypatch.setenv("WANDB_MODE", "online")
    wandb.teardown()  # it has read its settings once
    yield service
    wandb.teardown()


def test_one_command_publishes_it(sgccca, service):
    status, output, _ = sgccca("workspace", "--entity", "team", "--json")
    assert status == 0
    assert json.loads(output)["url"].startswith("https://wandb.invalid/team/sgccca?nw=")
    (request,) = service.requests
    first = json.loads(request["spec"])["section"]["panelBankConfig"]["sections"][0]
    families = [panel["config"]["metrics"][0].partition("/")[0] for panel in first["panels"]]
    assert families == ["ranking", "assignment", "clustering", "global", "tracking"]
    (runs,) = json.loads(request["spec"])["section"]["runSets"]
    groups = {key["name"].replace(".value", "") for key in runs["grouping"]}
    assert groups >= {"run.protocol", "run.features", "run.calibration", "pair_protocol", "variant"}


def test_a_refusal_is_a_plain_error(sgccca, service):
    status, _, errors = sgccca("workspace", "--entity", "nobody")
    assert status == 2
    assert "entity not found" in errors


def test_offline_nothing_is_sent(sgccca, service, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    status, _, errors = sgccca("workspace", "--entity", "team")
    assert (status, service.requests) == (2, [])
    assert "wandb login" in errors
