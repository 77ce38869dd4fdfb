import pytest


@pytest.fixture(autouse=True)
def leaps(db):
    """Most objects here leap by whole degrees, which would count as glitches."""
    db.execute(f"ALTER DATABASE {db.name} SET smarttrace.keep_outliers = on;"
               "SET smarttrace.keep_outliers = on")


@pytest.fixture
def defaults(db, leaps):
    db.execute(f"ALTER DATABASE {db.name} RESET smarttrace.keep_outliers;"
               "SET smarttrace.keep_outliers = off")
