"""Trackers' addresses in their normal form, in which a project or an experiment is a folder, and a run a folder in it.

wandb://ENTITY/PROJECT/RUN
mlflow://EXPERIMENT/RUN                on the server or in the store that MLFLOW_TRACKING_URI names
mlflow+https://HOST/EXPERIMENT/RUN     on that server
"""

from __future__ import annotations

import os
import re
from urllib.parse import urlsplit

from rlverdict.model.errors import UsageError

SCHEMES = ("wandb", "mlflow", "mlflow+http", "mlflow+https")
_MLFLOW_PAGE = re.compile(r"(https?://[^#?]*?)/?(?:\?[^#]*)?#/experiments/(\w+)(?:/runs/([0-9a-f]{32}))?(?:[/?].*)?")
_WANDB_PAGE = re.compile(
    r"https?://([^/@]+)/([^/?#]+/[^/?#]+)(?:/runs/([^/?#]+)[^?#]*|/(?:workspace|table|overview))?/?"
)


def of_a_page(text: str) -> str:
    """The address of what a tracker's page shows. Any other text is left as it is."""
    if match := _MLFLOW_PAGE.fullmatch(text):
        return "/".join(filter(None, (f"mlflow+{match[1]}", match[2], match[3])))
    if not (match := _WANDB_PAGE.fullmatch(re.split("[?#]", text)[0])):
        return text
    host, own = match[1].lower(), urlsplit(os.environ.get("WANDB_BASE_URL", "")).netloc
    if host in ("wandb.ai", own.removeprefix("api.")):
        return "/".join(filter(None, ("wandb:/", match[2], match[3])))
    if host.endswith(".wandb.io"):
        raise UsageError(f"Set WANDB_BASE_URL=https://{host}, so that W&B's client asks that server.")
    return text


def is_a_trackers(url: str) -> bool:
    return url.partition("://")[0] in SCHEMES
