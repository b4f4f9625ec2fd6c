import os

import pytest

# The frameworks would send traces to their makers.
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
for prefix in ("LANGSMITH", "LANGCHAIN"):
    os.environ[f"{prefix}_TRACING"] = os.environ[f"{prefix}_TRACING_V2"] = "false"


@pytest.fixture(scope="session")
def babbler(tmp_path_factory):
    """A random model with a long context, and a chat template that has tool calls."""
    from plangrad.lm.model import load_model
    from tests import tiny
    from tests.lm import families

    words, folder = families.tokenizer("qwen2_5"), tmp_path_factory.mktemp("babbler")
    return load_model(tiny.write_model(folder, "llama", words=words, max_position_embeddings=4096))
