import pytest
from langchain_core.embeddings import Embeddings

from reflexio_langgraph.errors import EmbeddingError
from reflexio_langgraph.retrieval import calibrate, calibration
from reflexio_langgraph.testing import HashEmbeddings


class Crowded(Embeddings):
    """Like many hosted embedders, it scores even unrelated texts at 0.8."""

    def __init__(self, inner):
        self.inner = inner

    def embed_documents(self, texts):
        return [[*vector, 2.0] for vector in self.inner.embed_documents(texts)]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def test_the_reference_is_what_the_default_embedder_scores(embedder):
    measured = calibration.measure(embedder)
    assert measured.unrelated == pytest.approx(calibration.REFERENCE_UNRELATED, abs=0.02)
    assert measured.related == pytest.approx(calibration.REFERENCE_RELATED, abs=0.02)


def test_calibration_makes_the_floor_suit_another_embedder_in_every_agent(
    open_memory, embedder, caplog
):
    memory = open_memory(embedder=Crowded(embedder), agent="travel", tenant="t")
    memory.teach("book a flight", "Take an aisle seat.", user_id="ada", kind="expert")
    assert memory.recall("boil an egg", user_id="ada").lessons
    assert caplog.text.count("not calibrated") == 1

    calibrate(open_memory(embedder=Crowded(embedder))._context)
    assert not memory.recall("boil an egg", user_id="ada").lessons
    assert memory.recall("get me a plane ticket", user_id="ada").lessons


def test_an_embedder_that_tells_nothing_apart_is_refused():
    with pytest.raises(EmbeddingError, match="no higher than unrelated"):
        calibration.measure(HashEmbeddings(dims=1))
