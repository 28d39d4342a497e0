"""A function as a tool, which runs only if you agree."""

import kinet


@kinet.tool(needs_approval=True)
def refund(order: str, cents: int) -> str:
    """Pays money back to the customer."""
    return f"Refunded {cents} cents on {order}."


def ask(request: kinet.events.ApprovalRequested) -> bool:
    return input(f"Allow {request.title!r}? [y/N] ") == "y"


print(kinet.run("Refund $5 on order A7.", engine="codex", tools=[refund], on_approval=ask).text)
