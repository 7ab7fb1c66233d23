"""A language model behind the server, beside a model of our own."""

import io

import deepl
import pytest
from scripted_llm import Status
from servers import serving


def test_deepls_formality_and_context_reach_a_language_model(llm, trained):
    with serving(trained, "--model", llm.url, "--langs", "en-de,fr", "--beam", 2) as server:
        client = deepl.DeepLClient("key", server_url=server.url)
        formal = {language.code: language.supports_formality for language in client.get_target_languages()}
        assert formal == {"EN-GB": False, "EN-US": False, "DE": True, "FR": True}
        result = client.translate_text(
            "Sit down.", source_lang="EN", target_lang="FR", formality="more", context="At court"
        )
        assert result.text == "Sito downo."
        assert all(part in llm.prompts[0] for part in ("French", "polite", "At court"))

        output = io.BytesIO()
        client.translate_document(
            "Get up.", output, filename="a.txt", source_lang="EN", target_lang="DE", formality="prefer_less"
        )
        assert output.getvalue() == b"Geto upo." and "familiar" in llm.prompts[1]
        with pytest.raises(deepl.DeepLException, match="Formality is not supported"):
            client.translate_text("Der Hund.", source_lang="DE", target_lang="EN-US", formality="more")

        request = {"q": "Private words.", "source": "en", "target": "de", "alternatives": 2}
        assert server.post("/translate", request).json()["translatedText"] == "Privateo wordso."
        llm.answer_in_turn(Status(400, "cannot read Private words"))
        assert server.post("/translate", request).status == 503 and "Private" not in server.log
