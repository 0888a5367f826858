"""Cuts a compilation database down to one command a file, so that kernels are tidied once, and lists the files."""

import json
import sys
from pathlib import Path

database = Path(sys.argv[1])
# The files of a unity build differ in name, but are the same if they include the same sources.
commands = {Path(command["file"]).read_bytes(): command for command in reversed(json.loads(database.read_text()))}
database.write_text(json.dumps(list(commands.values())))
print(*sorted(command["file"] for command in commands.values()), sep="\n")
