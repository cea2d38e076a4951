import multiprocessing
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflexio_langgraph.errors import EmbeddingError, InputError
from reflexio_langgraph.models import MiniLMEmbeddings, encoder
from reflexio_langgraph.models.minilm import (
    DEFAULT_SOURCE,
    MAX_WINDOWS,
    WINDOW_TOKENS,
    Window,
    batch_by_length,
    is_default_minilm,
    split_windows,
)
from tests.models.tiny_model import write_cross_encoder, write_embedder

minilm = MiniLMEmbeddings()


def test_a_paraphrase_is_nearer_than_another_topic():
    request, same, other = np.array(
        minilm.embed_documents(
            ["Cancel my order", "I no longer want this purchase", "Will it rain?"]
        )
    )
    assert len(request) == minilm.dims == 384
    assert np.linalg.norm(request) == pytest.approx(1, abs=1e-5)
    assert request @ same > request @ other + 0.25


def test_a_text_among_a_few_gets_exactly_its_own_vector():
    texts = ["red apple", "a much longer sentence about trains", "blue car", "red apple"]
    assert minilm.embed_documents(texts) == [minilm.embed_query(text) for text in texts]


def test_token_vectors_sum_to_the_texts_vector():
    texts = ["red apple", "", "trains " * 300, "red apple"]
    tokens = minilm._token_vectors(texts)
    assert [rows.shape for rows in tokens] == [(4, 384), (2, 384), (304, 384), (4, 384)]
    assert {rows.dtype.name for rows in tokens} == {"float32"}
    for rows, vector in zip(tokens, minilm.embed_documents(texts), strict=True):
        assert rows.sum(axis=0) / np.linalg.norm(rows.sum(axis=0)) @ vector == pytest.approx(1)


def test_a_text_in_bulk_gets_nearly_its_own_vector():
    texts = [f"Send invoice {n} {'today ' * (n % 3)}" for n in range(80)]
    alone = np.array([minilm.embed_query(text) for text in texts])
    assert (np.array(minilm.embed_documents(texts)) * alone).sum(axis=1).min() > 0.98


def test_bulk_work_is_batched_with_no_padding():
    windows = [Window(str(n), 0, [0] * (5 + n % 2)) for n in range(80)]
    batches = list(batch_by_length(windows))
    assert [{len(window.tokens) for window in batch} for batch in batches] == [{5}, {6}]
    assert sum(map(len, batches)) == 80


@pytest.mark.parametrize(
    "text", ["", " ", "\0", "\ud800", "猫🐈", "[SEP] [PAD]", "x" * 100_000], ids=len
)
def test_any_text_gets_a_unit_vector(text):
    assert np.linalg.norm(minilm.embed_query(text)) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("texts", ["one string", [None], [b"bytes"]])
def test_what_is_not_a_list_of_text_is_refused(texts):
    with pytest.raises(InputError, match="list of strings"):
        minilm.embed_documents(texts)


def test_words_past_the_first_window_count(tmp_path):
    *_, cat, dog, _ = MiniLMEmbeddings(write_embedder(tmp_path)).embed_query(
        "cat " * 300 + "dog " * 600
    )
    assert dog / cat == pytest.approx(2)


def test_a_huge_paste_keeps_both_ends(tmp_path):
    text = "cat " + "fish " * 2_000_000 + "dog"
    *_, cat, dog, fish = MiniLMEmbeddings(write_embedder(tmp_path)).embed_query(text)
    assert cat == dog > 0
    assert fish / cat < WINDOW_TOKENS * MAX_WINDOWS


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 5_000))
def test_windows_are_bounded_and_lose_only_what_cannot_fit(length):
    windows = split_windows([-1, *range(length), -2])
    assert len(windows) <= MAX_WINDOWS
    assert all(w[0] == -1 and w[-1] == -2 and len(w) <= WINDOW_TOKENS + 2 for w in windows)
    kept = {token for window in windows for token in window[1:-1]}
    assert len(kept) == min(length, WINDOW_TOKENS * MAX_WINDOWS)


def test_a_copy_in_a_folder_is_the_same_model(tmp_path, monkeypatch):
    for file in DEFAULT_SOURCE.files():
        shutil.copy(file, tmp_path)
    monkeypatch.setenv("REFLEXIO_EMBEDDER_PATH", str(tmp_path))
    copy = MiniLMEmbeddings()
    assert tmp_path.name in repr(copy)
    assert copy.model_id == minilm.model_id
    assert is_default_minilm(copy) and is_default_minilm(minilm)
    assert copy.embed_query("hello") == minilm.embed_query("hello")


def test_other_weights_are_another_model(tmp_path):
    six, eight = (MiniLMEmbeddings(write_embedder(tmp_path / str(n), n)) for n in (6, 8))
    assert len({six.model_id, eight.model_id, minilm.model_id}) == 3
    assert (six.dims, eight.dims) == (6, 8)
    assert not is_default_minilm(six)


def test_a_bad_folder_is_named_and_works_once_mended(tmp_path):
    folder = tmp_path / "model"
    embedder = MiniLMEmbeddings(str(folder))
    with pytest.raises(EmbeddingError, match="does not exist"):
        embedder.load()
    folder.mkdir()
    with pytest.raises(EmbeddingError, match=r"needs .*model\.onnx"):
        embedder.load()
    (write_embedder(folder) / "model.onnx").write_bytes(b"half a download")
    with pytest.raises(EmbeddingError, match="damaged"):
        embedder.load()
    write_embedder(folder)
    assert embedder.dims == 6


def test_a_model_of_another_kind_is_refused(tmp_path):
    with pytest.raises(EmbeddingError, match="no vector for each token"):
        MiniLMEmbeddings(write_cross_encoder(tmp_path)).embed_query("cat")


def test_threads_share_one_copy_of_a_model(tmp_path):
    source = encoder.Source(write_embedder(tmp_path))
    together = threading.Barrier(4)

    def load(_):
        together.wait()
        return encoder.load_encoder(source)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(load, range(4)))) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_embeds_even_if_its_parent_was_loading(tmp_path):
    tiny, expected = MiniLMEmbeddings(write_embedder(tmp_path)), minilm.embed_query("hello")

    def child():
        assert minilm.embed_query("hello") == expected
        assert tiny.dims == 6

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    with encoder._loading:
        process.start()
    process.join(60)
    assert process.exitcode == 0
