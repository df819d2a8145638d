"""Sends a reviewer's decision from another system, such as a ticket tracker, signed per Standard Webhooks.

    export WEBHOOK_URL=... WEBHOOK_SECRET=...   # Both are in the answer to POST /v1/approval-webhooks.
    python examples/approve_by_webhook.py APPROVAL_ID REVIEWER [--reject] [--rationale TEXT]

It needs no Livegate token and no Livegate code.
"""

import argparse
import hashlib
import json
import os
import sys
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook


def send(url: str, secret: str, decision: dict[str, str]) -> httpx.Response:
    body = json.dumps({"type": "approval.decided", "data": decision})
    # The same decision has the same id, so sending it again after a lost answer changes nothing.
    message_id, now = f"msg_{hashlib.sha256(body.encode()).hexdigest()}", datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }
    return httpx.post(url, content=body, headers=headers, timeout=30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("approval_id")
    parser.add_argument("reviewer", help="the user id or email of someone whom the webhook speaks for")
    parser.add_argument("--reject", action="store_true")
    parser.add_argument("--rationale")
    given = parser.parse_args()
    url, secret = os.environ.get("WEBHOOK_URL"), os.environ.get("WEBHOOK_SECRET")
    if not url or not secret:
        parser.error("set WEBHOOK_URL and WEBHOOK_SECRET")
    decision = {
        "approvalId": given.approval_id,
        "reviewer": given.reviewer,
        "decision": "reject" if given.reject else "approve",
        "rationale": given.rationale,
    }

    response = send(url, secret, decision)
    if not response.is_success:
        sys.exit(f"Refused with {response.status_code}: {response.text}")
    print(f"The approval is {response.json()['approval']['status']}.")


if __name__ == "__main__":
    main()
