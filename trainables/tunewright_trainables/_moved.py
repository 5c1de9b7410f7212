"""Where the modules of a release stand now."""

MOVED: dict[str, str] = {
    "kernels.exclusive": "kernels.devices",
    "kernels.sizes": "kernels.measured",
    "models.classifier_options": "models.classifier",
    "models.costs": "models.training",
    "models.disassembler.codecs": "models.disassembler.store",
    "models.disassembler.options": "models.disassembler.trainable",
    "models.language_model.options": "models.language_model.trainable",
    "models.runtime": "models.base",
    "models.seq2seq.scoring": "models.seq2seq.dataset",
    "models.seq2seq.throughput": "models.seq2seq.trainable",
}
