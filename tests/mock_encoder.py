"""A stand-in for a pretrained encoder, so that no test downloads one."""

import zlib

import numpy as np
import pytest

from dal_text.model import encoder, encoder_cache


class Mock:
    """In place of a pretrained model. `hint` is what it knows of a text; the rest of a vector is noise."""

    def __init__(self):
        self.seen = []
        self.hint = lambda text: 0
        self.commit = "a" * 40  # the hub's latest
        self.loads = []
        self.max_seq_length = 1000
        self.prompts = dict(query="", document="")
        self.default_prompt_name = None

    def tokenizer(self, texts, max_length, **options):
        return {"input_ids": [text.split()[:max_length] for text in texts]}

    def load(self, name, revision, device, precision):
        self.loads.append((name, revision))
        return self

    def encode(self, texts, show_progress_bar, prompt=None, batch_size=None):
        if prompt := prompt or self.prompts.get(self.default_prompt_name):
            texts = [f"<{prompt}>{text}" for text in texts]
        self.seen += texts
        noise = np.array([np.random.default_rng(zlib.crc32(text.encode())).normal(size=16) for text in texts])
        return noise + 6 * np.eye(16)[[self.hint(text) for text in texts]]


@pytest.fixture
def model(monkeypatch, tmp_path):
    mock = Mock()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(encoder, "is_installed", lambda: True)
    monkeypatch.setattr(encoder, "load", mock.load)
    monkeypatch.setattr(encoder_cache, "commit_of", lambda name, revision: mock.commit)
    encoder.shared.cache_clear()
    yield mock
    encoder.shared.cache_clear()
