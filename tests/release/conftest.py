import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

CAMPAIGN = Path(__file__).with_name("campaign-0cd0dcc")


@pytest.fixture
def campaign(project):
    """Makes the run `campaign`, as release 0cd0dcc stored it, but for the name of its device."""

    def restore(device="Example CPU"):
        shutil.copytree(CAMPAIGN, project.folder, dirs_exist_ok=True)
        dump = Path("ledger.sql").read_text().replace("Example CPU", device)
        Path("campaign").mkdir()
        with closing(sqlite3.connect("campaign/ledger.sqlite")) as ledger:
            ledger.executescript(dump)

    return restore
