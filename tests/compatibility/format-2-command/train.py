import os
import sys
from pathlib import Path

assert os.environ["HF_TOKEN"][:4] == "made"
assert Path(sys.argv[2], "walk").exists()
assert sys.argv[3] == "--anneal=False"
print('{"step": 1, "return": 1}')
