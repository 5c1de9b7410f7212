"""A project's own packages, and a run's files, on their way to a machine that has none of them."""

import io
import random
import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tunewright import InputError, Run
from tunewright.cli import on_head
from tunewright.config.search import Search
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job
from tunewright.executors.package import Package
from tunewright.executors.worker.host import Host
from tunewright.jobs import bundle, client, homes, transfer

TRAIN = """
    from importlib import import_module, resources
    from {} import parts

    def score(config):
        data = int(resources.files("shop").joinpath("data/n.txt").read_text())
        return data * import_module("shop.late").FACTOR * config["x"]
"""


def write_project(project, trainable, importing="shop", under="src"):
    project.write("mine/pyproject.toml", "")
    for name, text in {"__init__": "", "parts": "", "late": "FACTOR = 2", "train": TRAIN}.items():
        project.write(f"mine/{under}/shop/{name}.py", text.format(importing))
    project.write(f"mine/{under}/shop/data/n.txt", "7")
    project.write("mine/configs/script.py", "from shop.train import score")
    return project.write("mine/configs/s.yaml", f"trainable: {trainable}\nspace: {{x: [1, 2]}}")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("trainable", "importing", "under"),
    [
        ("shop.train:score", "shop", "src"),
        ("../src/shop/train.py:score", ".", "src"),
        ("script.py:score", "shop", "editable"),
    ],
)
def test_a_package_reaches_a_worker_by_way_of_the_head(project, monkeypatch, trainable, importing, under):
    file = write_project(project, trainable, importing, under)
    with monkeypatch.context() as laptop:
        laptop.syspath_prepend(project.folder / "mine/editable")
        bundle.pack(file, {}, False, Path("job.zip"))
    shutil.rmtree("mine")
    shutil.unpack_archive("job.zip", "head")
    search = Search.load(f"head/files{file}")
    package = Package.of(search.trainable, search.folder, search.hashes, 60)
    contents = package.contents()
    shutil.rmtree("head")

    with closing(Host(Placement(1), {})) as host:
        assert host.open(package).needs_files
        assert not host.open(package, contents).error
        reply = host.run([Job({"x": 3})], False)
    assert getattr(reply, "outcomes", reply)[0].metrics == {"value": 42}


def test_a_folder_of_checkouts_is_no_projects_source(project):
    project.write("src/mine/big.bin", "")
    project.write("src/mine/f.py", "def f(config): ...")
    search = Search.load(project.write("src/mine/s.yaml", "trainable: f.py:f\nspace: {x: [1]}"))
    assert not Package.of(search.trainable, search.folder, search.hashes, 60).package_hashes


@pytest.fixture
def run(project):
    project.run(write_project(project, "shop.train:score"))
    for name in ("trials/0/model/ledger.sqlite", "trials/2/checkpoint", "notes.txt"):
        project.write(f"out/{name}", name)
    Path("out/trials/1").mkdir(exist_ok=True)
    Path("out/trials/1/weights").write_bytes(random.Random(0).randbytes(700_000))
    return project.folder / "out"


def contents(run):
    return {name: (run / name).read_bytes() for name in bundle.run_files(run)}


def test_a_run_goes_to_the_head_in_pieces_with_all_its_files(project, run, monkeypatch):
    class Head:
        def start(self, job, command, upload, *_):
            shutil.unpack_archive(upload, folder := project.folder / "uploads" / job)
            monkeypatch.chdir(folder)
            action, name = command.split()[-2:]
            getattr(on_head, action)(homes.jobs_folder() / name)

        def follow(self, job, show):
            raise transfer.Answered({})

        def ending(self, job):
            return "succeeded", 0, ""

        stop = forget = ending

    monkeypatch.setenv("TUNEWRIGHT_JOBS", str(project.folder / "jobs"))
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setattr(on_head, "main", lambda *_: None)
    monkeypatch.setattr(client, "PIECE_BYTES", 300_000)
    monkeypatch.setattr(client.Jobs, "_server", Head())
    job = client.Jobs().submit(run, {}, False)

    assert len(list(project.folder.glob("uploads/*"))) == 3
    assert contents(homes.run_named(Path(job))) == contents(run) and len(contents(run)) == 4
    shutil.copytree(Path(__file__).parents[1] / "formats/v1/run", homes.jobs_folder() / "old/run")
    assert homes.kept_states(homes.jobs_folder()) == {job: "succeeded", "old": "ended"}
    with pytest.raises(InputError, match="job fetch gone-20200101-000000-abcd"):
        homes.run_named(Path("gone-20200101-000000-abcd"))
    monkeypatch.setattr(bundle, "MAX_RUN_BYTES", 1000)
    with pytest.raises(InputError, match="GB of a run"):
        client.Jobs().submit(run, {}, False)


def test_a_run_comes_back_however_its_output_is_cut_and_the_largest_files_stay(run, monkeypatch):
    whole, rng = contents(run), random.Random(1)
    for limit, left in ((10**6, []), (1000, ["trials/1/weights"])):
        monkeypatch.setattr(transfer, "MAX_FETCH_BYTES", limit)
        transfer.print_run(run, {}, output := io.StringIO())
        output.seek(0)
        receiver = transfer.Receiver(archive := io.BytesIO())
        receiver.take("Ray's own remark\n")
        with pytest.raises(transfer.Answered) as answered:
            while text := output.read(rng.randint(1, 50_000)):
                receiver.take(text)
        zipfile.ZipFile(archive).extractall(copy := Path(f"copy{limit}"))
        assert answered.value.args[0] == {"left": left}
        assert contents(copy) == {name: content for name, content in whole.items() if name not in left}
        assert [trial.metrics["value"] for trial in Run(copy).trials] in ([14, 28], [28, 14])
