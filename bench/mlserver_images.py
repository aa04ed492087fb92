"""mlserver-huggingface with adaptive batching, which its own load fails to set up for a model that has no tokenizer."""

from mlserver_huggingface import HuggingFaceRuntime


class Runtime(HuggingFaceRuntime):  # type: ignore[misc]
    async def load(self) -> bool:
        size, self.settings.max_batch_size = self.settings.max_batch_size, 0
        is_ready: bool = await super().load()
        self.settings.max_batch_size = self._model._batch_size = size
        self._model.tokenizer = None
        return is_ready
