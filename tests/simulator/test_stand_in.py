"""The stand-in for CuPy is as strict and as asynchronous as CUDA."""

import numpy as np
import pytest

from tunewright_kernels.backends import nvrtc

pytestmark = pytest.mark.cuda

SOURCE = "__global__ void __launch_bounds__(64) add_one(int* x) { x[threadIdx.x]++; }"


@pytest.fixture
def cuda(gpu):
    from cupy import cuda

    cuda.runtime.setDevice(0)
    return cuda


@pytest.fixture
def add_one(cuda):
    binary, module = nvrtc.compile_kernel(SOURCE, "add_one", 90), cuda.Module()
    module.load(binary.image)
    return module.get_function(binary.symbol)


def upload(cuda, array):
    memory = cuda.MemoryPool().malloc(array.nbytes)
    cuda.runtime.memcpy(memory.ptr, array.ctypes.data, array.nbytes, cuda.runtime.memcpyHostToDevice)
    return memory


def read(cuda, memory, stream):
    out = np.zeros(1, np.int32)
    cuda.runtime.memcpyAsync(out.ctypes.data, memory.ptr, 4, cuda.runtime.memcpyDeviceToHost, stream.ptr)
    return out[0]


@pytest.mark.parametrize(
    ("writer", "reader", "is_ordered"),
    [
        ("blocking", "null", True),
        ("null", "blocking", True),
        ("blocking", "blocking", False),
        ("non_blocking", "null", False),
        ("null", "non_blocking", False),
    ],
)
def test_a_stream_sees_anothers_work_only_if_it_waits(cuda, add_one, writer, reader, is_ordered):
    writer, reader = (cuda.Stream(kind == "null", kind == "non_blocking") for kind in (writer, reader))
    memory = upload(cuda, np.zeros(1, np.int32))
    add_one((1,), (1,), (memory,), 0, writer)
    written = writer.record()
    assert not written.done
    assert read(cuda, memory, reader) == is_ordered
    reader.wait_event(written)
    assert read(cuda, memory, reader) == 1
    assert written.done


def test_a_copy_from_pageable_memory_takes_it_as_it_was(cuda):
    source, memory = np.ones(1, np.int32), cuda.MemoryPool().malloc(4)
    cuda.runtime.memcpyAsync(memory.ptr, source.ctypes.data, 4, cuda.runtime.memcpyHostToDevice, 0)
    source[0] = 2
    assert read(cuda, memory, cuda.Stream.null) == 1


def test_freed_memory_lasts_for_its_own_stream_alone(cuda, add_one):
    own, other = cuda.Stream(non_blocking=True), cuda.Stream(non_blocking=True)
    with own:
        memory = cuda.MemoryPool().malloc(4)
    for stream in (own, other):
        add_one((1,), (1,), (memory,), 0, stream)
    del memory
    own.synchronize()
    with pytest.raises(cuda.runtime.CUDARuntimeError, match="no allocation") as raised:
        other.synchronize()
    assert raised.value.status == 700


def test_events_have_times_once_their_work_is_done(cuda, add_one):
    memory, started = upload(cuda, np.zeros(1, np.int32)), cuda.Stream.null.record(cuda.Event())
    add_one((1,), (1,), (memory,))
    ended = cuda.Stream.null.record(cuda.Event())
    with pytest.raises(cuda.runtime.CUDARuntimeError, match="NOT_READY"):
        cuda.get_elapsed_time(started, ended)
    while not ended.done:
        pass
    assert cuda.get_elapsed_time(started, ended) > 0


def test_launches_have_limits(cuda, add_one):
    memory = upload(cuda, np.zeros(64, np.int32))
    for grid, block, arguments, shared_bytes in [
        ((1, 65536), (1,), (memory,), 0),
        ((1,), (65,), (memory,), 0),
        ((1,), (1,), (np.int32(0),), 0),
        ((1,), (1,), (memory,), 48 * 1024 + 1),
    ]:
        with pytest.raises(cuda.driver.CUDADriverError, match="INVALID_VALUE"):
            add_one(grid, block, arguments, shared_bytes)
    cuda.driver.funcSetAttribute(
        add_one.ptr, cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 2**16
    )
    add_one((1,), (64,), (memory,), 2**16)
    assert read(cuda, memory, cuda.Stream.null) == 1


def test_cublas_is_column_major_and_keeps_to_its_allocations(cuda):
    from cupy.cuda import cublas

    rng, (m, n, k) = np.random.default_rng(0), (3, 4, 5)
    # Two of each, with one row of the array for each column, and one element of padding.
    a, b, c = (
        rng.integers(-9, 9, (2, *shape)).astype(np.float16) for shape in [(m, k + 1), (n, k), (n, m + 1)]
    )
    expected = c.copy()
    expected[..., :m] = 2 * b @ a[..., :k].mT + 3 * c[..., :m]
    memory, scalars, handle = [upload(cuda, each) for each in (a, b, c)], np.float32([2, 3]), cublas.create()
    left, right, result = (
        (place.ptr, 2, array.shape[2], array[0].size) for place, array in zip(memory, (a, b, c), strict=True)
    )
    problem = (handle, 1, 0, m, n, k, scalars.ctypes.data, *left, *right, scalars[1:].ctypes.data, *result)
    cublas.gemmStridedBatchedEx(*problem, 2, 68, -1)
    cuda.runtime.memcpy(c.ctypes.data, memory[2].ptr, c.nbytes, cuda.runtime.memcpyDeviceToHost)
    np.testing.assert_array_equal(c, expected)
    cublas.gemmStridedBatchedEx(*problem, 3, 68, -1)
    with pytest.raises(cuda.runtime.CUDARuntimeError, match="out of bounds"):
        cuda.Stream.null.synchronize()


def test_contexts_belong_to_threads_and_handles_to_devices(gpu, run_simulated):
    printed = run_simulated(f"""
        from concurrent.futures import ThreadPoolExecutor
        from cupy import cuda
        from simulated_gpu import devices_with_context
        from tunewright_kernels import nvrtc

        def status(action):
            try:
                action()
            except RuntimeError as error:
                return error.status

        def load():
            binary, module = nvrtc.compile_kernel({SOURCE!r}, "add_one", 90), cuda.Module()
            module.load(binary.image)
            return module.get_function(binary.symbol)

        print(cuda.runtime.getDevice(), cuda.driver.ctxGetCurrent(), devices_with_context())
        cuda.runtime.setDevice(1)
        stream, event, memory, kernel = cuda.Stream(), cuda.Event(), cuda.MemoryPool().malloc(4), load()
        print(ThreadPoolExecutor().submit(cuda.driver.ctxGetCurrent).result(), devices_with_context())
        cuda.runtime.setDevice(0)
        print(status(event.record), status(stream.record), status(lambda: kernel((1,), (1,), (memory,))))
        load()((1,), (1,), (memory,))
        print(status(cuda.Stream.null.synchronize), status(stream.synchronize))
    """)
    assert printed.splitlines() == ["0 0 []", "0 [1]", "400 400 400", "700 None"]
