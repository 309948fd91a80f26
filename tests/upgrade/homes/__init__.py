"""A home from each release, and what both its making and its test need."""

import json
import random
from pathlib import Path

from tests.stack import wait_until

HOMES = Path(__file__).parent
SETTINGS = {
    "BNSERVE_MLFLOW_PUBLIC_URL": "http://mlflow.example",  # for links only, which then hold no port
    "BNSERVE_REPORTS": "false",
    **{
        f"BNSERVE_{kind}_RETENTION_SECONDS": str(100 * 365 * 24 * 3600) for kind in ("JOB", "INLINE", "DRIFT")
    },
}
PENDING = "pending"  # how the names of the models with queued jobs begin


def patients(seed, rows=300, scan_only_if_ill=False):
    """A made-up table as CSV, in which `marker` and `scan` tell the most about `ill`."""
    draw, lines = random.Random(seed), ["age,marker,pain,ward,scan,ill"]
    for _ in range(rows):
        ill = draw.random() < 0.35
        age, marker = round(draw.gauss(55 + 6 * ill, 12)), round(draw.gauss(2 * ill, 1), 2)
        pain = "severe" if draw.random() < 0.3 + 0.3 * ill else "mild"
        scan = "shadow" if draw.random() < 0.15 + 0.6 * ill else "clear"
        if scan_only_if_ill and draw.random() > 0.2 + 0.7 * ill:
            scan = ""
        lines.append(
            f"{age},{marker},{pain},{draw.choice(['north', 'south'])},{scan},{'yes' if ill else 'no'}"
        )
    return "\n".join(lines) + "\n"


def train(http, name, table=None, **fields):
    """The id of the job."""
    fields = {key: value for key, value in {"name": name, "target": "ill", **fields}.items() if value}
    if table is None:
        answer = http.post("/v1/train", json=fields)
    else:
        form = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}
        answer = http.post("/v1/train", data=form, files={"file": ("patients.csv", table)})
    assert answer.status_code == 202, answer.text
    return answer.json()["id"]


def finished(http, job_id):
    return wait_until(lambda: (job := http.get(f"/v1/jobs/{job_id}").json())["finished_at"] and job)


def succeed(http, name, table=None, **fields):
    job = finished(http, train(http, name, table, **fields))
    assert job["status"] == "succeeded", job["error"]
    return job
