# A recurrent network that learns to write x86 machine code as assembly text. See docs/models.md.
#   pip install 'tunewright[tensorflow,elf]'
#   tunewright run disassembler.yaml --out runs/disassembler
trainable: disassembler

settings:
  data: [/bin/ls, /bin/sh]  # x86 ELF binaries, or files of opcode|disassembly lines
  max_records: 8000         # distinct opcodes
  folds: 2
  epochs: 6
  batch_size: 32
  units: 80

space:
  cell: [gru, lstm]
  learning_rate: [0.005]

objective: {minimize: character_error}
search: {strategy: grid, seed: 1}
