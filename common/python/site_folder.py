"""For `make install`: prints the folder under a prefix that this Python imports from, if any."""

import site
import sys
from pathlib import Path

prefix = Path(sys.argv[1]).expanduser().resolve()
folders = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
print(next((folder for folder in folders if Path(folder).resolve().parents[2] == prefix), ""))
