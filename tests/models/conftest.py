import pytest


@pytest.fixture
def arm(request, llama, llama_gguf):
    return {"hf": f"hf:{llama}", "gguf": f"gguf:{llama_gguf}"}[request.param]
