import json

import pytest

from tunewright_kernels.profiles import ProfileSet

pytestmark = pytest.mark.slow
ONE_KERNEL = ("--operation", "saxpy", "--dtype", "float32", "--budget", 2)


def test_bench_prints_a_table_and_writes_a_file_for_each_case(project):
    result = project.cli("bench", *ONE_KERNEL, "--size", "4KB", "--size", "9999GB", "--out", "out")
    out = project.folder / "out"
    assert {path.name for path in out.iterdir()} == {"saxpy_float32_4KB.json", "_info.json", "profiles.json"}
    case = json.loads((out / "saxpy_float32_4KB.json").read_text())
    assert case["timings"].keys() == {"default", "tuned", "numpy"}
    for timing in case["timings"].values():
        assert timing["gbps"] == pytest.approx(3 * 4096 / timing["min_us"] / 1e3)
    header, _, row, mean = (line for line in result.stdout.splitlines() if line.startswith("|"))
    assert result.stdout.startswith(header)
    assert row.startswith("| saxpy | float32 | 4 KB | 1000 |")
    assert f"{case['timings']['tuned']['gbps']:.2f}" in mean
    (skipped,) = json.loads((out / "_info.json").read_text())["skipped"]
    assert "9999 GB" in skipped and skipped in result.stdout
    assert [entry.operation for entry in ProfileSet.load(out / "profiles.json").entries] == ["elementwise_1d"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--size", "big"), 2, "is not a size"),
        (("--out", "taken"), 2, "is not empty"),
        (("--device", "abacus"), 1, "abacus"),
        (("--size", "9999GB"), 1, "no case can run"),
    ],
)
def test_bench_names_what_is_wrong(project, arguments, status, message):
    project.write("taken/notes.txt", "mine")
    assert message in project.cli("bench", *ONE_KERNEL, *arguments, status=status).stderr
