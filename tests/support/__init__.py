"""What the tests share: model builders, runners for kerf and LiteRT, and the oracle."""

import sys
from pathlib import Path

# Files run through the package's own adapters, kerf.verification.runtimes, also outside pytest.
sys.path.append(str(Path(__file__).resolve().parents[2] / "build" / "python"))
