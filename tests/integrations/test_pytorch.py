"""`Library` on PyTorch's tensors: those on the host always, and those on a GPU where there is one."""

import pytest

from tunewright_kernels import Library
from tunewright_kernels.profiles import ProfileSet

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*untuned defaults")


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def place(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return request.param


@pytest.fixture(scope="module")
def blas(place, tmp_path_factory):
    ProfileSet().save(path := tmp_path_factory.mktemp("pytorch") / "profiles.json")
    return Library.load(path, stream=torch.cuda.current_stream() if place == "cuda" else None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_scores_from_slices_of_one_tensor(blas, place, dtype):
    torch.manual_seed(0)
    packed = torch.randint(-2, 3, (9, 3, 4, 7), device=place).to(dtype)
    queries, keys, _ = packed.permute(1, 2, 0, 3)
    scores = torch.zeros(4, 9, 12, dtype=dtype, device=place)
    out = scores[..., 1:10]
    assert blas.gemm(queries, keys.mT, out=out) is out
    assert torch.equal(scores, torch.nn.functional.pad(queries @ keys.mT, (1, 2)))


def test_a_tensor_that_cannot_be_lent_says_why(blas, place):
    weights = torch.ones(2, 2, device=place)
    with pytest.raises(TypeError, match=r"b cannot be borrowed.*detach"):
        blas.gemm(weights, torch.nn.Parameter(weights))
    with pytest.raises(TypeError, match="a has a type that no kernel takes"):
        blas.gemm(weights.to(torch.float8_e4m3fn), weights)
