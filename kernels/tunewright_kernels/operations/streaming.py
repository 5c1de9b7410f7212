"""Operations whose speed is that of the memory."""

from ..runtime import Runtime


class StreamingOperations(Runtime):
    pass
