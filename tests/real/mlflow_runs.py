"""Log runs to the MLflow server that the environment names, and print their ids: python mlflow_runs.py < RUNS.json"""

import json
import sys
import time

from mlflow import MlflowClient
from mlflow.entities import Metric

client, ids = MlflowClient(), {}
experiment = client.create_experiment("team")
for name, (status, rows) in json.load(sys.stdin).items():
    ids[name], now = client.create_run(experiment, run_name=name).info.run_id, int(time.time() * 1000)
    points = [Metric(key, row[key], now + row["step"], row["step"]) for row in rows for key in row.keys() - {"step"}]
    for first in range(0, len(points), 1000):
        client.log_batch(ids[name], points[first : first + 1000])
    client.log_param(ids[name], "learning_rate", 0.5)
    client.log_param(ids[name], "hub_token", "made-up-secret")
    client.set_terminated(ids[name], status)
print(f"\n{json.dumps(ids)}")
