from reviews.approvals.state import proposal_states
from reviews.outside.submissions import resume_value, submit

EVERYTHING = ["approve", "edit", "reject", "respond"]


def pause(*amounts, key="k", allowed=EVERYTHING, schema=None, **fields):
    """A submission's fields, with one refund for each amount."""
    actions = [
        {"name": "refund", "args": {"order": "A-1", "amount": amount}, "description": "It broke."}
        for amount in amounts or [100]
    ]
    config = {"action_name": "refund", "allowed_decisions": allowed, **({"args_schema": schema} if schema else {})}
    return {"key": key, "action_requests": actions, "review_configs": [config] * len(actions), **fields}


def ask(agent, *amounts, **fields):
    return submit(agent=agent, **pause(*amounts, **fields))[0]


def decisions_of(approval):
    approval.refresh_from_db()
    resume = resume_value(approval, proposal_states(approval))
    return resume and resume["decisions"]


def erase(text):
    type(text).objects.filter(pk=text.pk).update(salt=None, content=None, words=None)
