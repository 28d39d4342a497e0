"""An answer as a pydantic model."""

from pydantic import BaseModel

import kinet


class Review(BaseModel):
    approved: bool
    problems: list[str]


review = kinet.run("Review the last commit.", engine="codex", access="read-only", output=Review).output
print("Approved" if review.approved else review.problems)
