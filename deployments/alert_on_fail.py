"""Create the automation that posts each failed verdict, live error and stalled job to a chat webhook, as {"text": ...}.

PREFECT_API_URL=... ALERT_WEBHOOK_URL=... python deployments/alert_on_fail.py
"""

import os
from contextlib import suppress

from prefect.automations import Automation, EventTrigger, SendNotification
from prefect.blocks.notifications import CustomWebhookNotificationBlock

NAME = "rlverdict-alert-on-fail"


def main() -> None:
    webhook = CustomWebhookNotificationBlock(
        name=NAME,
        url="{{url}}",
        secrets={"url": os.environ["ALERT_WEBHOOK_URL"]},  # a secret is masked in the UI
        json_data={"text": "{{subject}}\n{{body}}"},
    )
    notification = SendNotification(
        block_document_id=webhook.save(NAME, overwrite=True),
        subject="{{ 'STALLED' if event.event.endswith('stalled') else 'FAIL' }} {{ event.payload.trial }}",
        body="{{ event.payload.headline }}\n{{ event.payload.link or event.payload.report }}",
    )
    # Add rlverdict.verdict.inconclusive to hear of those too.
    events = {"rlverdict.verdict.fail", "rlverdict.live.fail", "rlverdict.live.stalled"}
    trigger = EventTrigger(expect=events, match={"prefect.resource.id": "rlverdict.trial.*"})
    with suppress(ValueError):  # there is none yet
        Automation.read(name=NAME).delete()
    Automation(name=NAME, trigger=trigger, actions=[notification]).create()


if __name__ == "__main__":
    main()
