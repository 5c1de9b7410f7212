import shutil

from tunewright.config.search import Search
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job
from tunewright.executors.package import Package, hash_files
from tunewright.executors.worker.host import Host


def test_code_and_data_reach_a_worker_that_cannot_see_them(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    project.write("mine/parts/__init__.py", "from .reader import read")
    project.write("mine/parts/reader.py", "def read():\n    return int(open('../data/n.txt').read())")
    project.write("mine/f.py", "import parts\ndef score(config):\n    return parts.read() * config['x']")
    project.write("mine/unrelated.py", "")
    project.write("data/n.txt", "21")
    search = Search.load(
        project.write("mine/s.yaml", "trainable: f.py:score\nfiles: ../data\nspace: {x: [2]}")
    )
    assert sorted(path.name for path in search.files) == ["__init__.py", "f.py", "n.txt", "reader.py"]
    package = Package.of(search.trainable, search.folder, hash_files(search.files), None)
    contents = package.contents()
    shutil.rmtree("mine")
    shutil.rmtree("data")

    host = Host(Placement(cpus=1), {})
    try:
        assert host.open(package).needs_files
        assert host.open(package, contents).error is None
        assert host.run([Job({"x": 2})], False)[0].metrics == {"value": 42}
    finally:
        host.close()
