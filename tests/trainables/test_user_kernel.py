"""The `kernel` trainable, from the search file to the winner."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow
SEARCH = """
trainable: kernel
settings:
  source: src/scale.cl
  entry: scale
  sizes: {n: 1001}
  global_size: [n]
  local_size: [GROUP]
  arguments:
    x: {dtype: float32, shape: [n], fill: random, output: true}
    y: {dtype: int32, shape: [n], output: true}
    factor: {file: factor.npy}
    n: {dtype: int32, value: n}
  reference: check.py:expected
  bytes: 12 * n
space: {GROUP: [16], FAULT: [0], TYPE: [unsigned int]}
search: {strategy: grid}
trial: {timeout: 8}
"""
SOURCE = """
#include "lib/faults.h"
#include "lib/faults.h"
/* #include "scale.cl" */
__kernel void scale(__global float* x, __global int* y, __global const float* factor, const int n) {
    const TYPE i = get_global_id(0);
    if (i >= n && FAULT != OVERRUN) return;
#if FAULT == 5
    undeclared = 1;
#endif
    if (FAULT == CRASH) *(__global volatile int*)(size_t)(8 + i % 1) = 1;
    while (FAULT == HANG && ((__global volatile const float*)factor)[0] >= 0) {}
    const float error = FAULT == NOT_A_NUMBER ? NAN : FAULT == INEXACT ? 1.001f : 1;
    if (FAULT != SKIP_IN_PLACE || i != 7) x[i] *= error * factor[0];
    if (FAULT != SKIP_OUTPUT || i != 7) y[i] = i;
}
"""


@pytest.fixture
def file(project):
    project.write("src/scale.cl", SOURCE)
    project.write("src/lib/faults.h", '#pragma once\n#include "names.h"')
    project.write(
        "src/lib/names.h",
        "enum { NONE, SKIP_IN_PLACE, SKIP_OUTPUT, NOT_A_NUMBER, OVERRUN, BUILD, CRASH, HANG, INEXACT };",
    )
    project.write(
        "check.py",
        """
        import numpy as np
        def expected(x, y, factor, n):
            x *= factor[0]
            return {"x": x, "y": np.arange(n)}
        """,
    )
    np.save(project.folder / "factor.npy", np.array([1e-12], np.float32))
    return project.write("s.yaml", SEARCH)


def test_only_a_right_kernel_can_win_and_each_fault_costs_one_trial(project, file):
    trials = project.run(file, "--set", "space.FAULT={int: [0, 8]}")
    expected = [
        ("ok", ""),
        ("wrong_result", "x[7]"),
        ("wrong_result", "y[7]"),
        ("wrong_result", "NaN"),
        ("wrong_result", "past the end of x"),
        ("build_failed", "undeclared"),
        ("crashed", "SIGSEGV"),
        ("timed_out", "8 s"),
        ("wrong_result", "rtol"),
    ]
    assert [trial["status"] for trial in trials] == [status for status, _ in expected]
    assert all(cause in (trial["error"] or "") for trial, (_, cause) in zip(trials, expected, strict=True))
    assert "scale.cl:9" in trials[5]["log"]
    best = project.json("best", "out")
    assert best["finalist"]
    assert best["metrics"]["gbps"] == pytest.approx(12 * 1001 / best["metrics"]["time_ms"] / 1e6)


@pytest.mark.parametrize(
    "override",
    ["settings.tolerance={rtol: 0.01}", "settings.arguments.x.tolerance=0.01", "settings.reference=none"],
)
def test_the_check_can_be_loosened(project, file, override):
    assert project.run(file, "--set", "space.FAULT=[8]", "--set", override)[0]["status"] == "ok"


def test_a_group_past_the_devices_limit_is_never_compiled(project, file):
    (trial,) = project.run(file, "--set", "space.GROUP=[1000000]", "--set", "space.FAULT=[5]", status=1)
    assert trial["status"] == "invalid"


def test_a_broken_reference_is_told_once(project, file):
    project.write("check.py", "def expected(x, y, factor, n):\n    return {'z': x}")
    message = project.cli("run", file, "--out", "out", "--executor", "local", status=1).stderr
    assert message.count("['x', 'y']") == 1
    assert project.json("trials", "out") == []


def test_a_changed_header_stops_a_resume(project, file):
    project.run(file)
    project.write("src/lib/names.h", "")
    assert "names.h" in project.cli("resume", "out", status=2).stderr


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("settings.reference=", "write `none`"),
        ("settings.entry=scael", "`scale`"),
        ("settings.source=gone.cl", "gone.cl"),
        ("settings.local_size=[GRUOP]", "`GROUP`"),
        ("settings.local_size=[1, 1]", "dimensions"),
        ("settings.arguments.y.shape=[n, n, n, n]", "bytes"),
        ("settings.arguments.x.dtype=flaot32", "`float32`"),
        ("settings.arguments.x.shape=[m]", "`m`"),
        ("settings.arguments.n.value=n / 2", "does not fit int32"),
        ("settings.arguments.factor.shape=[2]", "the file holds [1]"),
        ("settings.arguments.factor.file=check.py", "np.save"),
        ('space.TYPE=["int\\n#error"]', "one line"),
        ("space.n=[1]", "rename"),
        ("settings.arguments.x.dtype=", "required"),
        ("settings.flops=2 * N", "`N`"),
        ("shapes=[{n: 8}, {n: 0}]", "from 1"),
    ],
)
def test_wrong_settings_are_named(project, file, override, expected):
    assert expected in project.cli("check", file, "--set", override, status=2).stderr
