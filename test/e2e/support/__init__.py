"""What the end-to-end tests share."""

from pathlib import Path

SOURCE_TREE = Path(__file__).resolve().parents[3]
