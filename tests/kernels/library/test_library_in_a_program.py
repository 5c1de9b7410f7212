"""`Library` on an application's queue or stream, and on the arrays of other libraries."""

import gc
import weakref
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from tunewright_kernels import DeviceArray, Library
from tunewright_kernels.backends.discovery import list_devices, open_device
from tunewright_kernels.errors import InvalidConfiguration
from tunewright_kernels.profiles import Entry, KernelArgument, KernelSource, ProfileSet

pytestmark = pytest.mark.filterwarnings("ignore:.*untuned defaults")

TILE = {
    **{"family": "vector", "tile_rows": 2, "tile_vectors": 1, "vector_width": 4, "split_k": 1},
    **{"vector_axis": "n", "block_rows": 12, "block_cols": 16, "block_depth": 32, "pack_b": True},
}
INVERT = {
    "opencl": "__kernel void invert(__global uchar* x) { x[get_global_id(0)] ^= 255; }",
    "cuda": "__global__ void invert(unsigned char* x) { x[blockIdx.x] ^= 255; }",
}


class Lent:
    """All that is known of a stranger's array: DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class LentBeforeVersion1(Lent):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.fixture(scope="module")
def profiles(device, tmp_path_factory):
    info, path = device.info, tmp_path_factory.mktemp("program") / "profiles.json"
    entries = [
        Entry(device_kind=info.kind, operation=name, dtype=dtype, size_names=tuple("mnk"), profiles=[TILE])
        for name in ("gemm_nn", "gemm_nt", "gemm_tn", "gemm_tt")
        for dtype in ("float32", "bfloat16")
    ]
    kernel = KernelSource(
        source=INVERT[info.backend],
        backend=info.backend,
        entry="invert",
        global_size=("n",),
        local_size=("1",),
        arguments=(KernelArgument(name="x", dtype="uint8", shape=("n",), output=True),),
    )
    own = {"operation": "invert", "dtype": "uint8", "size_names": ("n",), "profiles": [{}], "kernel": kernel}
    ProfileSet([*entries, Entry(device_kind=info.kind, **own)]).save(path)
    return path


@pytest.fixture(scope="module")
def program(device, profiles):
    """`blas` has the program's first queue or stream. `maker` makes arrays on a second one."""
    if device.info.backend == "cuda":
        import cupy

        places = [{"stream": cupy.cuda.Stream(non_blocking=True)} for _ in range(2)]
    else:
        import pyopencl as cl

        context = cl.Context([device._queue.device])
        places = [{"queue": cl.CommandQueue(context)} for _ in range(2)]
    blas, maker = (Library.load(profiles, **place) for place in places)
    return SimpleNamespace(blas=blas, maker=maker, **places[0])


@pytest.fixture
def stays_on_the_device(program, monkeypatch):
    for copy in ("read", "write"):
        monkeypatch.setattr(program.blas._device, copy, lambda *_: pytest.fail("went through the host"))


@pytest.fixture
def cl_array(device):
    if device.info.backend != "opencl":
        pytest.skip("PyOpenCL's arrays need OpenCL")
    return pytest.importorskip("pyopencl.array")


def random_view(rng, shape):
    """A larger array, and the way from it to a view of this shape."""
    transposed = len(shape) > 1 and rng.random() < 0.3
    stored = (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
    steps = [rng.choice([1, 1, 1, 1, 2, -1]) for _ in stored]
    starts = [rng.choice([0, 1, 4]) for _ in stored]
    sides = [
        start + side * abs(step) + rng.choice([0, 3])
        for start, side, step in zip(starts, stored, steps, strict=True)
    ]
    window = tuple(
        slice(start, start + side * abs(step))
        for start, side, step in zip(starts, stored, steps, strict=True)
    )
    order = tuple(slice(None, None, step) for step in steps)
    return whole(*sides), lambda array: array[window][order].mT if transposed else array[window][order]


@pytest.mark.slow
@pytest.mark.usefixtures("stays_on_the_device")
def test_gemm_on_any_views_and_batches_changes_only_out(program):
    for seed in range(40):
        rng = Random(seed)
        m, n, k = (rng.choice([1, 2, 5, 8]) for _ in range(3))
        batch = rng.choice([(), (), (1,), (3,)])
        b_batch = rng.choice([batch, batch[:0], (1,)[: len(batch)]])
        shapes = [(*batch, m, k), (*b_batch, k, n), (*batch, m, n), (n,), (*batch, m, n)]
        wholes, views = zip(*(random_view(rng, shape) for shape in shapes), strict=True)
        residents = [program.maker.to_device(array) for array in wholes]
        a, b, c, bias, out = (Lent(view(array)) for view, array in zip(views, residents, strict=True))
        in_place = rng.random() < 0.4
        assert program.blas.gemm(a, b, out if in_place else c, beta=2, bias=bias, out=out) is out
        program.blas.finish()
        a, b, c, bias, out = (view(array) for view, array in zip(views, wholes, strict=True))
        out[...] = a @ b + 2 * (out if in_place else c) + bias
        for resident, expected in zip(residents, wholes, strict=True):
            np.testing.assert_array_equal(resident, expected, err_msg=f"seed {seed}")


def test_blocks_of_one_matrix_are_multiplied_where_they_lie(program, monkeypatch):
    matrix = whole(12, 12)
    lu = program.blas.to_device(matrix)
    monkeypatch.setattr(program.blas._device, "allocate", lambda _: pytest.fail("copied"))
    program.blas.gemm(lu[5:, :5], lu[:5, 5:], lu[5:, 5:], alpha=-1, beta=1, out=lu[5:, 5:])
    matrix[5:, 5:] -= matrix[5:, :5] @ matrix[:5, 5:]
    np.testing.assert_array_equal(lu, matrix)
    with pytest.raises(ValueError, match="overlap"):
        program.blas.gemm(lu[5:, :5], lu[:5, 5:], out=lu[4:11, 5:])


def test_an_input_that_is_shifted_against_out_is_read_before_it_is_written(program):
    host, ones = whole(9, 4), np.ones((8, 8), np.float32)
    resident = program.blas.to_device(host)
    program.blas.gemm(ones, ones[:, :4], resident[:-1], beta=1, out=resident[1:])
    host[1:] = host[:-1] + 8
    program.blas.elementwise_2d(resident, resident[0], out=resident)
    np.testing.assert_array_equal(resident, host + host[0])


@pytest.mark.parametrize(
    ("a", "b"), [((3, 5, 7), (3, 7, 2)), ((5, 7), (2, 7, 3)), ((0, 5, 7), (7, 2)), ((2, 5, 0), (2, 0, 3))]
)
def test_a_batch_of_numpy_arrays(program, a, b):
    a, b = whole(*a), np.ascontiguousarray(whole(*b).mT).mT
    np.testing.assert_array_equal(program.blas.gemm(a, b), a @ b, strict=True)


@pytest.mark.slow
def test_bfloat16_is_lent_and_rounded_once(program):
    a, b = whole(2, 5, 300, dtype="bfloat16"), whole(2, 300, 3, dtype="bfloat16")
    expected = (a.astype(np.float32) @ b.astype(np.float32)).astype("bfloat16")
    product = program.blas.gemm(LentBeforeVersion1(program.maker.to_device(a)), b)
    assert isinstance(product, DeviceArray)
    np.testing.assert_array_equal(product.to_numpy(), expected, strict=True)


@pytest.mark.slow
def test_other_operations_take_views_too(program):
    host = whole(6, 9)
    resident = program.maker.to_device(host)
    part, column = Lent(resident[1:, 2:7]), Lent(resident[1:, 0])
    np.testing.assert_array_equal(program.blas.reduce_2d_rows(part, column), host[1:, 2:7] @ host[1:, 0])
    assert program.blas.elementwise_2d(part, part, out=part) is part
    program.blas.fill(column, 7)
    program.blas.reduce_2d_rows(np.ones((2, 0), np.float32), out=Lent(resident[0, :2]))
    program.blas.finish()
    host[1:, 2:7] *= 2
    host[1:, 0], host[0, :2] = 7, 0
    np.testing.assert_array_equal(resident, host)


@pytest.mark.slow
def test_a_users_kernel_writes_to_a_borrowed_view_of_bytes(program):
    resident = program.maker.to_device(np.arange(9, dtype=np.uint8))
    program.blas.run("invert", {"n": 3}, x=Lent(resident[2::3]))
    program.blas.finish()
    assert resident.to_numpy().tolist() == [0, 1, 253, 3, 4, 250, 6, 7, 247]


@pytest.mark.parametrize("dtype", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)])
def test_every_integer_type_goes_there_and_back(program, dtype):
    host = np.array([[np.iinfo(dtype).min, 1], [2, np.iinfo(dtype).max]], dtype)
    resident = program.blas.to_device(Lent(program.maker.to_device(host)))
    np.testing.assert_array_equal(resident.T.to_numpy(), host.T, strict=True)


def test_work_on_another_queue_or_stream_is_waited_for(program):
    a = whole(4, 4)
    pending = program.maker.gemm(program.maker.to_device(a), program.maker.to_device(a))
    np.testing.assert_array_equal(program.blas.gemm(Lent(pending), Lent(pending)), a @ a @ a @ a)


def test_an_array_that_is_dropped_early_lives_until_the_work_is_done(program):
    a = whole(4, 4)
    resident = program.maker.to_device(a)
    memory = weakref.ref(resident._view)
    product = program.blas.gemm(Lent(resident), Lent(resident))
    del resident
    program.maker.to_device(np.zeros_like(a))  # which would get its memory
    np.testing.assert_array_equal(product, a @ a)
    program.blas.finish()
    gc.collect()
    assert memory() is None


def test_a_pool_gets_its_array_back_only_after_the_work(program, cl_array):
    import pyopencl as cl
    from pyopencl.tools import ImmediateAllocator, MemoryPool

    a, pool = whole(4, 4), MemoryPool(ImmediateAllocator(program.queue))
    resident = cl_array.to_device(program.queue, a, allocator=pool)
    gate = cl.UserEvent(program.queue.context)
    cl.enqueue_barrier(program.queue, wait_for=[gate])
    try:
        product = program.blas.gemm(resident, resident)
        del resident
        in_use = pool.active_blocks
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    np.testing.assert_array_equal(product.get(), a @ a)
    program.blas.finish()
    assert (in_use, pool.active_blocks) == (1, 0)


def test_slices_of_one_shape_share_a_plan(program):
    a = whole(9, 7)
    resident, plans = program.blas.to_device(a), len(program.blas._plans)
    for row in range(6):
        product = program.blas.gemm(resident[row : row + 3, 1:], resident[:6, 2:])
        np.testing.assert_array_equal(product, a[row : row + 3, 1:] @ a[:6, 2:])
    assert len(program.blas._plans) == plans + 1


def test_host_memory_is_borrowed_through_dlpack(program):
    a, out = whole(4, 6), np.zeros((4, 8), np.float32)
    lent = LentBeforeVersion1(out[:, ::2])
    assert program.blas.gemm(Lent(a), Lent(a.T), out=lent) is lent
    np.testing.assert_array_equal(out[:, ::2], a @ a.T)
    assert not out[:, 1::2].any()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        program.blas.gemm(a, a.T, out=Lent(out[:, :4]))


@pytest.mark.usefixtures("stays_on_the_device")
def test_pyopencl_arrays_in_pyopencl_arrays_out(program, cl_array):
    import pyopencl as cl
    from pyopencl.tools import ImmediateAllocator, MemoryPool

    host, other_queue = whole(3, 9, 11), cl.CommandQueue(program.queue.context)
    pooled = cl_array.to_device(program.queue, host, MemoryPool(ImmediateAllocator(program.queue)))
    elsewhere = cl_array.to_device(other_queue, host)
    product = program.blas.gemm(pooled[1, 2:, 3:], elsewhere[2, 1:, 3:].T)
    assert product.queue == program.queue
    np.testing.assert_array_equal(product.get(), host[1, 2:, 3:] @ host[2, 1:, 3:].T)

    gate = cl.UserEvent(program.queue.context)
    late = cl_array.zeros(other_queue, host.shape, np.float32)
    late.add_event(cl.enqueue_copy(other_queue, late.data, elsewhere.data, wait_for=[gate]))
    out = cl_array.zeros(other_queue, (3, 9, 9), np.float32)
    try:
        assert program.blas.gemm(late, pooled, transpose_b=True, out=out) is out
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    np.testing.assert_array_equal(out.get(), host @ host.mT)


def test_a_pyopencl_array_of_another_context_or_a_bad_queue_is_refused(program, profiles, cl_array):
    import pyopencl as cl

    foreign = cl_array.to_device(cl.CommandQueue(cl.Context([program.queue.device])), whole(2, 2))
    with pytest.raises(ValueError, match=r"b belongs to another OpenCL context.*queue="):
        program.blas.gemm(whole(2, 2), foreign)
    with pytest.raises(TypeError, match="got float64 and float32"):
        program.blas.gemm(cl_array.to_device(program.queue, np.ones((2, 2))), whole(2, 2))
    with pytest.raises(TypeError, match=r"pyopencl\.CommandQueue; got Context"):
        Library.load(profiles, queue=program.queue.context)
    with pytest.raises(ValueError, match="not on 'cuda:0'"):
        Library.load(profiles, "cuda:0", queue=program.queue)
    with pytest.raises(ValueError, match="only one of"):
        Library.load(profiles, queue=program.queue, stream=0)
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ValueError, match="out of order"):
        Library.load(profiles, queue=cl.CommandQueue(program.queue.context, properties=unordered))


@pytest.mark.parametrize(("place", "named"), [((2, 5), "CUDA device 5"), ((10, 0), "ROCm device 0")])
def test_an_array_on_another_device_is_refused(program, place, named):
    stranger = SimpleNamespace(__dlpack_device__=lambda: place)
    with pytest.raises(ValueError, match=f"a is on {named}, and this Library is on {program.blas.device.id}"):
        program.blas.gemm(stranger, whole(2, 2))


def test_a_bad_batch_or_out_is_explained(program):
    with pytest.raises(ValueError, match=r"batches of them of one length; got \(2, 3, 3\) and \(4, 3, 3\)"):
        program.blas.gemm(whole(2, 3, 3), whole(4, 3, 3))
    with pytest.raises(TypeError, match="out must be a NumPy array or a device array; got list"):
        program.blas.gemm(whole(1, 1), whole(1, 1), out=[[0]])
    repeating = np.lib.stride_tricks.as_strided(np.zeros(2, np.float32), (2, 2), (0, 4))
    with pytest.raises(ValueError, match="out has elements that share memory"):
        program.blas.gemm(whole(2, 2), whole(2, 2), out=repeating)
    with pytest.raises(TypeError, match="integers and slices"):
        program.blas.to_device(whole(3))[[0, 1]]


def test_a_stream_is_taken_in_any_form_and_only_for_its_own_gpu(cuda_device, tmp_path):
    import cupy

    ProfileSet().save(path := tmp_path / "profiles.json")
    stream = cupy.cuda.Stream(non_blocking=True)
    for form in (stream, stream.ptr, SimpleNamespace(cuda_stream=stream.ptr, device_index=0)):
        assert Library.load(path, stream=form)._device._stream.ptr == stream.ptr
    with pytest.raises(TypeError, match="stream must be a CUDA stream"):
        Library.load(path, stream="default")
    if "cuda:1" in [info.id for info in list_devices()]:
        with pytest.raises(ValueError, match="not one of cuda:1"):
            Library.load(path, "cuda:1", stream=stream.ptr)


def test_the_next_default_is_tried_where_the_driver_refuses_one(device, gemm, monkeypatch):
    fresh, sizes = open_device(device.info.id), {"m": 64, "n": 64, "k": 64}
    starts = gemm.space(fresh.info, "float32", sizes).starts
    refused = gemm.recipe(starts[0], "float32").launches[0].text(fresh.info.backend)

    def compile_unless_refused(source, entry):
        if source == refused:
            raise InvalidConfiguration("needs too much local memory")

    monkeypatch.setattr(fresh, "_compile", compile_unless_refused)
    assert Library(ProfileSet(), fresh).choice("gemm_nn", **sizes).params in starts[1:]
