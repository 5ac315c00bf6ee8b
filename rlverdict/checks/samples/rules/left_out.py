from __future__ import annotations

from rlverdict.checks.samples.facts import Audit
from rlverdict.model.citation import Citation
from rlverdict.model.finding import Finding
from rlverdict.model.phrases import counted, listed
from rlverdict.rules import input_rules
from rlverdict.rules.rule import Findings


@input_rules.LEFT_OUT
def left_out(facts: Audit) -> Findings:
    if partly := [file for scan in facts.run.scans for file in scan.files if file.left_out]:
        fields, first = sorted({name for file in partly for name in file.left_out}), min(file.path for file in partly)
        message = (
            f"The {listed(fields)} in {counted(len(partly), 'file')}, such as {first}, are not of the shape of"
            " input_ids, so they were not judged."
        )
        yield Finding.of(message, [Citation(path=first)], count=len(partly))
    return 0
