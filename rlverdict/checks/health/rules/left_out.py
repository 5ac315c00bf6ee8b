from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.model.citation import Citation
from rlverdict.model.finding import Finding
from rlverdict.rules import input_rules
from rlverdict.rules.rule import Findings
from rlverdict.trial import unread


@input_rules.LEFT_OUT
def left_out(facts: Health) -> Findings:
    """A file that only repeats what was read elsewhere is no loss."""
    told = set()
    for each in sorted((each for scan in facts.run.scans for each in scan.unread), key=lambda each: each.path):
        role = unread.role(each, facts.run.naming)
        is_covered = each.is_whole_file and role and facts.run.curves.in_role(role)
        if role and not is_covered and role not in told:
            told.add(role)
            message = f"The file {each.path} seems to hold the {role}, which was not read. {unread.why(each)}"
            yield Finding.of(message, [Citation(path=each.path, line=each.line)])
    return 0
