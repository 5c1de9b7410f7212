"""Where each built-in trainable registers. It imports little, so that a shell completes names at once."""

from tunewright_kernels.built_ins import BUILT_IN_TEMPLATES, BuiltIn


def _here(path: str, summary: str) -> BuiltIn:
    return BuiltIn(f"{__package__}.{path}", summary)


BUILT_INS = {
    "kernel": _here("kernels.user_kernel:UserKernel", "Your own OpenCL or CUDA kernel, checked and timed."),
    "python_kernel": _here(
        "python_kernel.trainable:PythonKernel", "A kernel that Python launches: Triton, Numba, CuPy or C."
    ),
    "command": _here(
        "command.trainable:Command", "Your own script in any language, run once for each trial."
    ),
    "classifier": _here(
        "models.classifier:Classifier", "A dense Keras classifier, scored by cross-validation."
    ),
    "language_model": _here(
        "models.language_model.trainable:LanguageModel", "A recurrent language model of OpenCL source."
    ),
    "seq2seq": _here(
        "models.seq2seq.trainable:Seq2seq", "An encoder and decoder with attention, for parallel text."
    ),
    "timeit": _here("timed_function:TimedFunction", "The time and memory that a Python function takes."),
    "disassembler": _here(
        "models.disassembler.trainable:Disassembler",
        "A recurrent network that disassembles x86 machine code.",
    ),
    "progressive": _here(
        "models.progressive.trainable:Progressive", "A dense network trained in one precision after another."
    ),
    "joint": _here("models.joint.trainable:Joint", "A classifier and the GEMM tiling that serves it."),
    "replay": _here("replay:Replay", "Recorded results, which stand in for a device."),
}
SUMMARIES = {name: each.summary for name, each in (BUILT_IN_TEMPLATES | BUILT_INS).items()}
