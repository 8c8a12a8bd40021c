"""Schemathesis makes requests from the OpenAPI document, and holds the answers to it."""

import os
import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_fault(trained, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", str(trained.base_url.join("/openapi.json"))]
    command += [
        "--checks",
        CHECKS,
        "--max-examples",
        "60",
        "--seed",
        "1",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    environment = os.environ | {"NO_PROXY": "127.0.0.1"}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400
    )
    assert result.returncode == 0, result.stdout + result.stderr
    # What it has taught is odd enough to try the dashboard's answers on too.
    assert trained.get("/model").json()["events"] > 600
    assert trained.get("/model").json()["rejected"] == 0
    pages = trained.get("/dashboard/features").json()["pages"]
    for path in ["live", "form", *(f"features?page={page}" for page in range(pages))]:
        assert trained.get(f"/dashboard/{path}").status_code == 200
