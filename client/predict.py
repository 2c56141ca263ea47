#!/usr/bin/env python3
"""`digitserve predict`, straight from a checkout, with nothing activated."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

VENV = Path(__file__).resolve().parent.parent / ".venv"
DEPENDENCIES = ("cv2", "grpc", "numpy", "PIL", "pypdfium2", "tifffile", "tqdm")


def main() -> int:
    python = VENV / "bin" / "python"
    if not all(map(find_spec, DEPENDENCIES)):
        if not python.exists() or Path(sys.prefix).resolve() == VENV.resolve():
            sys.exit(f"error: the dependencies are missing; run `make setup` in {VENV.parent}")
        os.execv(python, [str(python), *sys.argv])

    from digitserve.cli import main as digitserve

    return digitserve(["predict", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
