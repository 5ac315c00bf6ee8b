"""A plain Trainer under `guard`, job after job in one folder, noting where each stops: python guarded_again.py OUT"""

import json
import sys
from pathlib import Path

import torch
from transformers import Trainer, TrainingArguments

from rlverdict.record import guard


class Line(torch.nn.Module):
    def __init__(self, nan_from):
        super().__init__()
        self.linear, self.steps, self.nan_from = torch.nn.Linear(4, 1), 0, nan_from

    def forward(self, x, labels):
        self.steps += self.training
        loss = ((self.linear(x).squeeze(-1) - labels) ** 2).mean()
        return {"loss": loss * float("nan") if self.steps >= self.nan_from else loss}


def job(out, nan_from=1e9, resume=None, **settings):
    torch.manual_seed(0)
    data = [{"x": x, "labels": x.sum() + 0.1 * torch.randn(())} for x in torch.randn(400, 4)]
    usual = {"max_steps": 100, "logging_steps": 1, "learning_rate": 1e-2, "save_steps": 50, "use_cpu": True}
    arguments = TrainingArguments(str(out), report_to="none", **usual | settings)
    trainer = Trainer(Line(nan_from), arguments, train_dataset=data, eval_dataset=data[:16])
    guard(trainer)
    trainer.evaluate()
    trainer.train(resume_from_checkpoint=resume and str(out / resume))
    verdict = json.loads((out / "rlverdict/verdict.json").read_text())
    return trainer.state.global_step, verdict["status"], verdict["last_good_checkpoint"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    out = Path(sys.argv[1])
    jobs = [job(out, nan_from=55, save_total_limit=1), job(out, resume="checkpoint-50"), job(out, max_steps=40)]
    (out / "jobs.txt").write_text(json.dumps(jobs))
