"""The `seq2seq` trainable: an encoder and a decoder with attention, over parallel text."""
