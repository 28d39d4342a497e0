"""One turn in the current folder."""

import kinet

result = kinet.run("What does this project do?", engine="claude", rules="Answer in one sentence.")
print(result.text)
